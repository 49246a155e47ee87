# The build tree links to the package, so that a change to it needs no build.
file(MAKE_DIRECTORY ${KERNFUZZ_PARTS_DIR}/python)
file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/kernfuzz ${KERNFUZZ_PARTS_DIR}/python/kernfuzz SYMBOLIC)
if(Python3_EXECUTABLE)
  file(CREATE_LINK ${Python3_EXECUTABLE} ${KERNFUZZ_PARTS_DIR}/python/interpreter SYMBOLIC)
endif()

install(DIRECTORY kernfuzz DESTINATION lib/kernfuzz/python COMPONENT python
  PATTERN __pycache__ EXCLUDE)

# What the package knows of the ops: the program's schema, and the hooks in the ops' folders.
set(ops_dir ${KERNFUZZ_PARTS_DIR}/ops)
file(MAKE_DIRECTORY ${ops_dir})
add_custom_command(OUTPUT ${ops_dir}/schema.json DEPENDS kernfuzz VERBATIM
  COMMAND sh -c [["$0" ops --json >"$1.new" && mv "$1.new" "$1"]] $<TARGET_FILE:kernfuzz>
    ${ops_dir}/schema.json)
add_custom_target(op_schema DEPENDS ${ops_dir}/schema.json)
add_dependencies(program op_schema)
install(FILES ${ops_dir}/schema.json DESTINATION lib/kernfuzz/ops)

file(GLOB stale_hooks ${ops_dir}/*/python_hooks.py)
file(GLOB hooks RELATIVE ${PROJECT_SOURCE_DIR}/ops ${PROJECT_SOURCE_DIR}/ops/*/python_hooks.py)
if(stale_hooks)
  file(REMOVE ${stale_hooks})
endif()
foreach(hook IN LISTS hooks)
  get_filename_component(family ${hook} DIRECTORY)
  file(MAKE_DIRECTORY ${ops_dir}/${family})
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/ops/${hook} ${ops_dir}/${hook} SYMBOLIC)
  install(FILES ${PROJECT_SOURCE_DIR}/ops/${hook} DESTINATION lib/kernfuzz/ops/${family})
endforeach()
