# Builds server.c against an installed mcploop:
#
#   cmake -S ffi/examples -B build -DCMAKE_PREFIX_PATH=PREFIX && cmake --build build

cmake_minimum_required(VERSION 3.16)
project(mcploop_example C)

find_package(mcploop 0.1 REQUIRED)

add_executable(server server.c)
target_link_libraries(server PRIVATE mcploop::mcploop)

add_executable(server_static server.c)
target_link_libraries(server_static PRIVATE mcploop::static)
