"""Rosbags without ROS: message types, one reader for every format, and one writer."""
