# The quickstart, built on the unpacked archive: cmake -B build -DCMAKE_PREFIX_PATH=/path/to/revenant
cmake_minimum_required(VERSION 3.16)
project(quickstart CXX)

find_package(Revenant REQUIRED)
add_executable(quickstart ../quickstart.cc)
target_link_libraries(quickstart PRIVATE Revenant::Revenant)
