"""`python -m insulator_detector.ros`, the same as `detector_node`."""

from insulator_detector.ros.main import main

if __name__ == "__main__":
    main()
