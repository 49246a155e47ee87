foreach(folder base cases readers runner worker)
  add_subdirectory(${folder})
endforeach()
