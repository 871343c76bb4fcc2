add_executable(sbh-soak main.c roles.c)
target_link_libraries(sbh-soak PRIVATE test-support sbhclient)
add_dependencies(sbh-soak sbhd sbhctl)

add_test(NAME soak COMMAND sbh-soak --client-kills 300 --daemon-kills 30)
set_tests_properties(soak PROPERTIES LABELS integration TIMEOUT 300)
