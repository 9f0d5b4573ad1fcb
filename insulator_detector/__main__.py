"""`python -m insulator_detector`, the same as `insulator-detector`."""

from insulator_detector.cli.app import main

if __name__ == "__main__":
    main()
