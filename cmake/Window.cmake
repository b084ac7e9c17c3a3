# The views, the window and their tests.
find_package(Qt6 6.4 REQUIRED COMPONENTS Widgets Svg PrintSupport)
find_package(QCustomPlotQt6 REQUIRED)
pkg_check_modules(graphviz REQUIRED IMPORTED_TARGET libgvc)

wg_library(views PUBLIC wg_flags wg_analysis wg_tiles wg_debugger wg_code Qt6::Widgets Qt6::Svg Qt6::PrintSupport QCustomPlotQt6::QCustomPlotQt6
           PRIVATE PkgConfig::graphviz)
target_compile_options(wg_views PRIVATE -O1)
wg_embed(wg_views icon_resource resources/icons)
# A style sheet can name a picture only by its path.
qt_add_resources(wg_views style PREFIX / BASE resources FILES resources/icons/chevron.svg)

# All of the window but main(), so that the tests drive the real thing.
wg_library(app/desktop PUBLIC wg_views)
get_target_property(desktop_sources wg_desktop SOURCES)
list(FILTER desktop_sources EXCLUDE REGEX "/main\\.cpp$")
set_target_properties(wg_desktop PROPERTIES SOURCES "${desktop_sources}")
target_compile_options(wg_desktop PRIVATE -O1)

add_executable(warpglass-gui app/desktop/main.cpp)
target_link_libraries(warpglass-gui PRIVATE wg_desktop)
target_compile_definitions(warpglass-gui PRIVATE WG_VERSION="${PROJECT_VERSION}")

if(WARPGLASS_TESTS)
  find_package(Qt6 REQUIRED COMPONENTS Test)
  find_package(GTest REQUIRED)
  # One program for the views and the window, since they share a QApplication and a capture to look at.
  wg_tests(app/desktop wg_desktop wg_samples Qt6::Test)
  file(GLOB view_tests CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/tests/views/*.cpp)
  target_sources(desktop_tests PRIVATE ${view_tests})
  wg_group_sources(desktop_tests)
  add_dependencies(desktop_tests samples)

  add_executable(scale_benchmark EXCLUDE_FROM_ALL benchmarks/scale.cpp)
  target_link_libraries(scale_benchmark PRIVATE wg_desktop Qt6::Test SQLite::SQLite3)
  add_dependencies(scale_benchmark warpglass)
  add_executable(debug_benchmark EXCLUDE_FROM_ALL benchmarks/debug_element.cpp)
  target_link_libraries(debug_benchmark PRIVATE wg_desktop Qt6::Test)
endif()
