# Run while installing: makes `link` a symbolic link to `original`, unless something else has that name.

set(path "$ENV{DESTDIR}${link}")
set(present "")
if(IS_SYMLINK "${path}")
  file(READ_SYMLINK "${path}" present)
elseif(EXISTS "${path}" OR EXISTS "${path}.gz")
  set(present "${path}")
endif()

if(present STREQUAL "" OR present STREQUAL original)
  message(STATUS "Installing: ${path}")
  file(CREATE_LINK "${original}" "${path}" SYMBOLIC)
  list(APPEND CMAKE_INSTALL_MANIFEST_FILES "${link}")
else()
  message(STATUS "Left as it is: ${path}. Ours is ${original}")
endif()
