# Builds the library with cargo, and installs it with its header and its CMake and pkg-config files.
cmake_minimum_required(VERSION 3.20)

get_filename_component(root "${CMAKE_CURRENT_LIST_DIR}/../.." ABSOLUTE)
file(STRINGS "${root}/Cargo.toml" version REGEX "^version = " LIMIT_COUNT 1)
string(REGEX MATCH "[0-9.]+" version "${version}")
project(quickmarch VERSION ${version} LANGUAGES C)
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(QUICKMARCH_PROFILE release CACHE STRING "Cargo's profile: release or dev")
set(QUICKMARCH_TARGET_DIR "${root}/target" CACHE PATH "Where cargo builds")
string(REPLACE dev debug folder ${QUICKMARCH_PROFILE})
set(built "${QUICKMARCH_TARGET_DIR}/${folder}")

set(static_name ${CMAKE_STATIC_LIBRARY_PREFIX}quickmarch_c${CMAKE_STATIC_LIBRARY_SUFFIX})
if(WIN32)
    set(shared_name quickmarch_c.dll)
    set(shared_folder ${CMAKE_INSTALL_BINDIR})
    set(system_libraries -ladvapi32 -lbcrypt -lcrypt32 -liphlpapi -lntdll -luserenv -lws2_32)
    if(MSVC)
        set(import_name quickmarch_c.dll.lib)
    else()
        set(import_name libquickmarch_c.dll.a)
    endif()
    install(FILES "${built}/${import_name}" TYPE LIB)
else()
    set(shared_name libquickmarch_c${CMAKE_SHARED_LIBRARY_SUFFIX})
    set(shared_folder ${CMAKE_INSTALL_LIBDIR})
    if(APPLE)
        set(system_libraries "-framework Security" "-framework CoreFoundation")
    else()
        set(system_libraries -lpthread -ldl -lm)
    endif()
endif()

find_program(CARGO cargo REQUIRED)
add_custom_target(quickmarch_cargo ALL
    COMMAND ${CARGO} build --locked --package quickmarch-c --profile ${QUICKMARCH_PROFILE}
            --target-dir "${QUICKMARCH_TARGET_DIR}"
    WORKING_DIRECTORY "${root}"
    USES_TERMINAL)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/quickmarch)
configure_package_config_file(cmake/quickmarchConfig.cmake.in quickmarchConfig.cmake
    INSTALL_DESTINATION ${package_folder}
    PATH_VARS CMAKE_INSTALL_INCLUDEDIR CMAKE_INSTALL_LIBDIR shared_folder)
write_basic_package_version_file(quickmarchConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
list(JOIN system_libraries " " system_flags)
# Relative to the file itself, so that the installed folder can be moved.
file(RELATIVE_PATH to_prefix "/${CMAKE_INSTALL_LIBDIR}/pkgconfig" /)
configure_file(cmake/quickmarch.pc.in quickmarch.pc @ONLY)

install(FILES include/quickmarch.h TYPE INCLUDE)
install(FILES "${built}/${static_name}" TYPE LIB)
install(PROGRAMS "${built}/${shared_name}" DESTINATION ${shared_folder})
install(FILES "${PROJECT_BINARY_DIR}/quickmarchConfig.cmake" "${PROJECT_BINARY_DIR}/quickmarchConfigVersion.cmake"
    DESTINATION ${package_folder})
install(FILES "${PROJECT_BINARY_DIR}/quickmarch.pc" DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
