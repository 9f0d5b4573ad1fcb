"""Each autopilot's messages as readings, by duck typing, and alerts for its pilot. No ROS."""
