# sbhd and the library, linked so that a test can make any of their allocations or system calls fail.
function(add_failing_calls target side)
    target_sources(${target} PRIVATE failing.c)
    target_compile_definitions(${target} PRIVATE FAILING_SIDE=${side})
    file(STRINGS failing.c wrappers REGEX "^FAILS\\(")
    list(TRANSFORM wrappers REPLACE "^FAILS\\(([a-z_0-9]+),.*" "LINKER:--wrap=\\1")
    target_link_options(${target} PRIVATE ${wrappers})
    target_link_libraries(${target} PRIVATE PkgConfig::DAEMON_LIBS)
endfunction()
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS failing.c)

add_executable(sbhd-failing ${PROJECT_SOURCE_DIR}/daemon/main.c)
target_link_libraries(sbhd-failing PRIVATE sbhd-core)
add_failing_calls(sbhd-failing FAILING_DAEMON)

add_library(sbhclient-failing SHARED $<TARGET_OBJECTS:sbhclient-objects>)
add_failing_calls(sbhclient-failing FAILING_LIBRARY)
add_dependencies(sbhclient-failing sbhd-failing)
