std_msgs/Header header
uint8 flight_status
