# Catenary inspection from a railway vehicle. docs/parameters.md lists every parameter and its default.
#
# The shipped weights were never tested on railway photos. Fine-tune them on your own before
# relying on a result: see docs/railway.md.
/**:
  ros__parameters:
    model: lsd-yolo
    backend: auto
    # Several cameras share the model: "left=/left/image_raw,right=/right/image_raw".
    image_topic: camera/image_raw
    # Each frame is a still that must not be dropped. Set false for cameras that run freely.
    triggered: true
    queue_frames: 32
    # No frames come while the train stands. A driver that has ended is reported at once.
    frame_timeout_s: 60.0
    railway_line: unnamed
    railway_track: ""
    railway_start_km: 0.0
    railway_direction: increasing
