set(headers)
foreach(name etdump etdump_v01 bundle program qnn runner tensor_data tensor_data_v06 tosa vulkan xnnpack)
    set(header ${CMAKE_CURRENT_BINARY_DIR}/include/schema/${name}_generated.h)
    add_custom_command(
        OUTPUT ${header}
        COMMAND flatbuffers::flatc --cpp --scoped-enums -o ${CMAKE_CURRENT_BINARY_DIR}/include/schema
                ${CMAKE_CURRENT_SOURCE_DIR}/${name}.fbs
        DEPENDS ${name}.fbs
        VERBATIM)
    list(APPEND headers ${header})
endforeach()
add_custom_target(etscope_schema_headers DEPENDS ${headers})

add_library(etscope_schema INTERFACE)
add_dependencies(etscope_schema etscope_schema_headers)
target_include_directories(etscope_schema SYSTEM INTERFACE ${CMAKE_CURRENT_BINARY_DIR}/include)
target_link_libraries(etscope_schema INTERFACE flatbuffers::flatbuffers)
