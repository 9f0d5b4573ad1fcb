cmake_minimum_required(VERSION 3.20)
project(PACKAGE)

find_package(ament_cmake REQUIRED)
find_package(geometry_msgs REQUIRED)
find_package(std_msgs REQUIRED)
find_package(rosidl_default_generators REQUIRED)

file(GLOB messages RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} msg/*.msg)
rosidl_generate_interfaces(PACKAGE ${messages} DEPENDENCIES geometry_msgs std_msgs)
ament_package()
