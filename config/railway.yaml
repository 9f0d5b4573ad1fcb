# Catenary inspection from a railway vehicle. docs/parameters.md lists every parameter and its default.
/**:
  ros__parameters:
    model: lsd-yolo
    backend: auto
    # A camera that is triggered at each post also needs a longer frame_timeout_s.
    image_topic: camera/image_raw
