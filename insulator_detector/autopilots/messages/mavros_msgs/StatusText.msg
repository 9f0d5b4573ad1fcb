std_msgs/Header header
uint8 severity
string text
