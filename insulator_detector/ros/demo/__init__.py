"""`make demo`: a drone or a camera, the node and a viewer, as three ROS 2 processes."""
