"""The checks of `doctor`. None of them needs ROS itself."""
