std_msgs/Header header
uint8 vehicle_type
bool armed
uint8 mode
bool flying
bool external_control
uint8[] failsafe
