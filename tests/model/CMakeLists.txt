# The models share no code with the product, so one native run without sanitizers is enough.
if(SBH_SANITIZE OR CMAKE_CROSSCOMPILING)
    return()
endif()

file(GLOB MODELS CONFIGURE_DEPENDS *.pml)
foreach(model ${MODELS})
    cmake_path(GET model STEM name)
    add_test(NAME ${name}_model COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check.sh ${model})
    set_tests_properties(${name}_model PROPERTIES LABELS model TIMEOUT 300 SKIP_RETURN_CODE 77)
endforeach()
