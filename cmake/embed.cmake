# kernfuzz_embed(TARGET NAME FILES...): lets TARGET include NAME.inc, which holds the text of each
# file as a string literal with a comma after it.
function(kernfuzz_embed target name)
  set(literals)
  foreach(file IN LISTS ARGN)
    get_filename_component(file ${file} ABSOLUTE)
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file})
    file(READ ${file} text)
    string(APPEND literals "R\"embedded(${text})embedded\",\n")
  endforeach()
  file(CONFIGURE OUTPUT embedded/${name}.inc CONTENT "@literals@" @ONLY)
  target_include_directories(${target} PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/embedded)
endfunction()
