# Power-line inspection from a drone. docs/parameters.md lists every parameter and its default.
/**:
  ros__parameters:
    model: fs-yolo
    backend: auto
    image_topic: camera/image_raw
    autopilot: auto
    # Set true for one inspection from each arming to its disarming.
    follow_arming: false
