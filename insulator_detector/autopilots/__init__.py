"""Each flight stack's messages as readings, by duck typing, so that replay needs no ROS."""
