add_cmocka_test(manual_limits_test.c docs sbhd-core)

# The examples are compiled as a user would, which rules sanitizers out.
if(SBH_SANITIZE OR CMAKE_CROSSCOMPILING)
    return()
endif()

find_program(PYTHON python3 REQUIRED)

function(add_docs_test name)
    add_test(NAME docs_${name} COMMAND ${ARGN})
    set_tests_properties(docs_${name} PROPERTIES
        LABELS docs TIMEOUT 120 SKIP_RETURN_CODE 77 ENVIRONMENT PYTHONDONTWRITEBYTECODE=1)
endfunction()

add_docs_test(facts ${PYTHON} ${CMAKE_CURRENT_SOURCE_DIR}/check_facts.py ${PROJECT_BINARY_DIR})

file(GLOB pages CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/README.md
    ${PROJECT_SOURCE_DIR}/docs/*.md ${PROJECT_SOURCE_DIR}/docs/man/*.scd)
list(FILTER pages EXCLUDE REGEX "/python\\.md$") # tests/python runs that one
foreach(page ${pages})
    cmake_path(GET page STEM LAST_ONLY name)
    file(STRINGS ${page} fences REGEX "^ *```")
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${page})
    if(fences MATCHES "```(c|cpp|sh|console|ini)(;|$)" OR (fences AND page MATCHES "scd$"))
        add_docs_test(${name} $<TARGET_FILE:sbhd> --run
            ${PYTHON} ${CMAKE_CURRENT_SOURCE_DIR}/run_examples.py ${PROJECT_BINARY_DIR} ${page})
    endif()
endforeach()
