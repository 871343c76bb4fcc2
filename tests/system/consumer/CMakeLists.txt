# Somebody else's project, which gets SBH from an installation or from a git URL.
cmake_minimum_required(VERSION 3.21)
project(consumer C)

if(SBH_GIT_URL)
    include(FetchContent)
    FetchContent_Declare(sbh GIT_REPOSITORY ${SBH_GIT_URL} GIT_TAG main)
    FetchContent_MakeAvailable(sbh)
else()
    find_package(sbh 0.1 REQUIRED)
endif()

add_executable(exchange exchange.c)
target_link_libraries(exchange PRIVATE sbh::client)
add_executable(exchange-static exchange.c)
target_link_libraries(exchange-static PRIVATE sbh::client_static)
