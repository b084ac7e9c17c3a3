#include "capture/recorders/frameworks/cpython.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <cstdio>
#include <thread>

#include "capture/recorders/frameworks/library.h"

namespace wg::frameworks::cpython {
namespace {

constexpr int kAbsent = -1;

// Offsets in bytes, from each version's own headers.
struct Layout {
  int minor_version;
  int thread_frame;    // PyThreadState: frame, cframe or current_frame
  int cframe_frame;    // _PyCFrame: current_frame
  int frame_code;      // PyFrameObject or _PyInterpreterFrame: f_code or f_executable
  int frame_caller;    // f_back or previous
  int frame_position;  // f_lasti, prev_instr or instr_ptr
  int frame_owner;
  int frame_locals;
  int code_instructions;  // PyCodeObject: co_code_adaptive
  int code_file;          // co_filename, which co_name follows
  int code_argument_count;
  int code_first_line;
};

// clang-format off
constexpr auto kLayouts = std::to_array<Layout>({
    {9,  24, kAbsent, 32, 24, 104, kAbsent, 360, kAbsent, 104, 16, 40},
    {10, 24, kAbsent, 32, 24, 96,  kAbsent, 352, kAbsent, 104, 16, 40},
    {11, 56, 8,       32, 48, 56,  69,      72,  184,     112, 56, 72},
    {12, 56, 0,       0,  8,  56,  70,      72,  192,     112, 52, 68},
    {13, 72, kAbsent, 0,  8,  56,  70,      72,  200,     112, 52, 68},
    {14, 72, kAbsent, 0,  8,  56,  74,      80,  208,     112, 52, 68}});
// clang-format on

// The same in all of them.
constexpr size_t kObjectType = 8;
constexpr size_t kTypeName = 24;
constexpr size_t kCellContents = 16;
constexpr size_t kStringHash = 24;
constexpr uint8_t kFirstOwnerInC = 3;  // such a frame only marks where C code called the interpreter

struct Interpreter : Api {
  Layout layout{};
  std::string obstacle;

  // These are safe without the GIL.
  int (*Py_IsInitialized)();
  int (*Py_AddPendingCall)(int (*)(void*), void*);
  void* (*PyGILState_GetThisThreadState)();
  int (*PyGILState_Ensure)();
  int (*PyCode_Addr2Line)(Object, int);
  ssize_t (*PyUnicode_GetLength)(Object);
  uint32_t (*PyUnicode_ReadChar)(Object, ssize_t);
  ssize_t (*PyTuple_Size)(Object);
  Object (*PyTuple_GetItem)(Object, ssize_t);
  Object PyTuple_Type, PyCode_Type, PyCell_Type, PyUnicode_Type, _Py_NoneStruct;

  void (*PyGILState_Release)(int);
  void (*PyErr_Fetch)(Object*, Object*, Object*);
  void (*PyErr_Restore)(Object, Object, Object);
  void* (*PyInterpreterState_Main)();
  void* (*PyInterpreterState_ThreadHead)(void*);
  void* (*PyThreadState_Next)(void*);
  void* (*PyEval_SaveThread)();
  void (*PyEval_RestoreThread)(void*);
  Object (*PyModule_GetDict)(Object);
};

Interpreter* python = nullptr;

// At its end the interpreter frees the frames of daemon threads, and kills those that ask for the GIL.
std::atomic<int> visit_count = 0;
std::atomic<pid_t> exiting_thread = 0;
std::atomic<bool> is_exit_awaited = false;

Object on_exit(Object /*self*/, Object /*arguments*/) {
  using namespace std::chrono_literals;
  exiting_thread = gettid();
  void* thread = python->PyEval_SaveThread();
  // In a forked child, the count may include threads that are not there.
  constexpr int kMostWaits = 200;
  for (int waits = 0; visit_count > 0 && waits < kMostWaits; ++waits) std::this_thread::sleep_for(1ms);
  python->PyEval_RestoreThread(thread);
  return new_none();
}

int register_on_exit(void* /*unused*/) {
  static Method method{"warpglass_on_exit", on_exit};
  const Reference module(python->PyImport_ImportModule("atexit"));
  const Reference function(python->PyCFunction_NewEx(&method, nullptr, nullptr));
  if (module.get() != nullptr && function.get() != nullptr) {
    const Reference result(python->PyObject_CallMethod(module.get(), "register", "O", function.get()));
    is_exit_awaited = result.get() != nullptr;
  }
  return 0;
}

bool load_functions(Interpreter& to) {
#define LOAD(name) load_symbol(RTLD_DEFAULT, #name, to.name)
  return LOAD(Py_IncRef) && LOAD(Py_DecRef) && LOAD(PyImport_GetModuleDict) && LOAD(PyObject_GetAttrString) &&
         LOAD(PyObject_GenericGetDict) && LOAD(PyType_IsSubtype) && LOAD(PyDict_GetItemString) && LOAD(PyDict_Next) &&
         LOAD(PySequence_GetItem) && LOAD(PySequence_Size) && LOAD(PyLong_AsLong) && LOAD(PyLong_FromVoidPtr) &&
         LOAD(PyLong_AsVoidPtr) && LOAD(PyCFunction_NewEx) && LOAD(PyWeakref_NewRef) && LOAD(PyErr_Clear) &&
         LOAD(Py_IsInitialized) && LOAD(Py_AddPendingCall) && LOAD(PyGILState_GetThisThreadState) &&
         LOAD(PyGILState_Ensure) && LOAD(PyCode_Addr2Line) && LOAD(PyUnicode_GetLength) && LOAD(PyUnicode_ReadChar) &&
         LOAD(PyCode_Type) && LOAD(PyCell_Type) && LOAD(PyUnicode_Type) && LOAD(_Py_NoneStruct) &&
         LOAD(PyGILState_Release) && LOAD(PyErr_Fetch) && LOAD(PyErr_Restore) && LOAD(PyEval_SaveThread) &&
         LOAD(PyEval_RestoreThread) && LOAD(PyImport_ImportModule) && LOAD(PyObject_CallMethod) && LOAD(PyTuple_Size) &&
         LOAD(PyTuple_GetItem) && LOAD(PyTuple_Type) && LOAD(PyModule_GetDict) && LOAD(PyInterpreterState_Main) &&
         LOAD(PyInterpreterState_ThreadHead) && LOAD(PyThreadState_Next);
#undef LOAD
}

bool find_interpreter() {
  python = new Interpreter();
  const char* (*get_version)() = nullptr;
  if (!load_symbol(RTLD_DEFAULT, "Py_GetVersion", get_version)) return false;
  int minor = 0;
  const std::string version = get_version();
  std::sscanf(version.c_str(), "3.%d", &minor);
  const auto* layout = std::ranges::find(kLayouts, minor, &Layout::minor_version);
  // Only builds without the GIL have this, and their objects begin differently.
  const bool is_free_threaded = dlsym(RTLD_DEFAULT, "_Py_MergeZeroLocalRefcount") != nullptr;
  if (layout == kLayouts.end() || is_free_threaded || !load_functions(*python)) {
    python->obstacle = "the program runs " + std::string(is_free_threaded ? "free-threaded " : "") + "Python " +
                       version.substr(0, version.find(' ')) + ", and only CPython 3.9 to 3.14 with the GIL can be read";
    return false;
  }
  python->layout = *layout;
  return true;
}

// From 3.14 on, a frame's references carry flags in their lowest bits.
Object reference_at(const void* frame, size_t offset) {
  constexpr uintptr_t kFlags = 3;
  return reinterpret_cast<Object>(field_at<uintptr_t>(frame, offset) & ~kFlags);
}

int instruction_offset(const void* frame, Object code) {
  const Layout& layout = python->layout;
  if (layout.code_instructions == kAbsent)
    return field_at<int>(frame, layout.frame_position) * (layout.minor_version == 9 ? 1 : 2);
  const char* first = static_cast<const char*>(code) + layout.code_instructions;
  return static_cast<int>(field_at<const char*>(frame, layout.frame_position) - first);
}

void append_utf8(std::string& text, uint32_t letter) {
  // Python spells a byte of a file name that is no UTF-8 as a surrogate.
  if (letter >= 0xd800 && letter < 0xe000) letter = 0xfffd;
  if (letter < 0x80) return text.push_back(static_cast<char>(letter));
  const int trailing = letter < 0x800 ? 1 : (letter < 0x10000 ? 2 : 3);
  text.push_back(static_cast<char>(0xff80 >> trailing | letter >> (6 * trailing)));
  for (int i = trailing - 1; i >= 0; --i) text.push_back(static_cast<char>(0x80 | (letter >> (6 * i) & 0x3f)));
}

}  // namespace

bool is_present() {
  static const bool is_found = find_interpreter();
  return is_found;
}

std::string obstacle() { return is_present() ? std::string() : python->obstacle; }

const Api& api() { return *python; }

int minor_version() { return python->layout.minor_version; }

void run_on_main_thread(int (*work)(void*)) {
  if (python->Py_IsInitialized() != 0) python->Py_AddPendingCall(work, nullptr);
}

const void* running_thread() { return Visit() ? python->PyGILState_GetThisThreadState() : nullptr; }

Visit::Visit() {
  const void* thread = begin() ? python->PyGILState_GetThisThreadState() : nullptr;
  if (thread == nullptr) return;
  static const int registration [[maybe_unused]] = python->Py_AddPendingCall(register_on_exit, nullptr);
  enter(thread);
}

Visit::Visit(const void* other_thread) {
  if (!is_exit_awaited || !begin()) return;
  gil_state_ = python->PyGILState_Ensure();
  // The thread may have ended.
  for (void* thread = python->PyInterpreterState_ThreadHead(python->PyInterpreterState_Main()); thread != nullptr;
       thread = python->PyThreadState_Next(thread)) {
    if (thread == other_thread) enter(thread);
  }
}

Visit::~Visit() {
  if (gil_state_) python->PyGILState_Release(*gil_state_);
  if (is_counted_) --visit_count;
}

// Returns whether the interpreter may be looked at.
bool Visit::begin() {
  if (!is_present()) return false;
  ++visit_count;
  is_counted_ = true;
  const pid_t exiting = exiting_thread;
  return (exiting == 0 || exiting == gettid()) && python->Py_IsInitialized() != 0;
}

void Visit::enter(const void* thread) {
  innermost_ = field_at(thread, python->layout.thread_frame);
  if (innermost_ != nullptr && python->layout.cframe_frame != kAbsent)
    innermost_ = field_at(innermost_, python->layout.cframe_frame);
}

Hash Visit::position() const {
  if (innermost_ == nullptr) return 0;
  return mix(reinterpret_cast<uintptr_t>(innermost_), field_at<uint32_t>(innermost_, python->layout.frame_position));
}

void Visit::read_frames(std::vector<Frame>& frames) const {
  constexpr size_t kDeepest = 256;
  const Layout& layout = python->layout;
  frames.clear();
  for (const void* frame = innermost_; frame != nullptr && frames.size() < kDeepest;
       frame = field_at(frame, layout.frame_caller)) {
    if (layout.frame_owner != kAbsent && field_at<uint8_t>(frame, layout.frame_owner) >= kFirstOwnerInC) continue;
    Object code = reference_at(frame, layout.frame_code);
    if (code != nullptr && type_of(code) == python->PyCode_Type)
      frames.push_back({code, instruction_offset(frame, code), frame});
  }
}

Hash identity_of(const Frame& frame) {
  const Layout& layout = python->layout;
  Object file = field_at(frame.code, layout.code_file);
  const auto name = field_at<uint64_t>(frame.code, layout.code_file + sizeof file);
  const auto first_line = field_at<uint32_t>(frame.code, layout.code_first_line);
  const uint64_t place = uint64_t{first_line} << 32 | static_cast<uint32_t>(frame.offset);
  // Callers mix it further, so a sum of multiples will do.
  return field_at<uint64_t>(file, kStringHash) + name * 0x9e3779b97f4a7c15 +
         reinterpret_cast<uintptr_t>(frame.code) * 0xbf58476d1ce4e5b9 +
         reinterpret_cast<uintptr_t>(file) * 0x94d049bb133111eb + place * 0xd6e8feb86659fd93;
}

spool::CallSite site_of(const Frame& frame) {
  const size_t file = python->layout.code_file;
  return {.file = text_of(field_at(frame.code, file)),
          .line = std::max(python->PyCode_Addr2Line(frame.code, frame.offset), 0),
          .function = text_of(field_at(frame.code, file + sizeof(Object)))};
}

Object first_argument(const Frame& frame) {
  if (field_at<int>(frame.code, python->layout.code_argument_count) == 0) return nullptr;
  Object argument = reference_at(frame.address, python->layout.frame_locals);
  // An argument that an inner function uses lies in a cell.
  const bool is_cell = argument != nullptr && type_of(argument) == python->PyCell_Type;
  return is_cell ? field_at(argument, kCellContents) : argument;
}

void arguments_of(const Frame& frame, std::vector<Object>& arguments) {
  const Layout& layout = python->layout;
  const auto local = [&](int place) {
    Object object = reference_at(frame.address, layout.frame_locals + place * static_cast<int>(sizeof(Object)));
    return object != nullptr && type_of(object) == python->PyCell_Type ? field_at(object, kCellContents) : object;
  };
  // co_argcount is followed by co_posonlyargcount and co_kwonlyargcount.
  const int count =
      field_at<int>(frame.code, layout.code_argument_count) + field_at<int>(frame.code, layout.code_argument_count + 8);
  for (int place = 0; place < count; ++place) arguments.push_back(local(place));
  constexpr int kHasStarArguments = 4;
  const int flags = field_at<int>(frame.code, layout.minor_version < 11 ? 36 : 48);
  Object rest = (flags & kHasStarArguments) != 0 ? local(count) : nullptr;
  if (rest == nullptr || type_of(rest) != python->PyTuple_Type) return;
  for (ssize_t i = 0; i < python->PyTuple_Size(rest); ++i) arguments.push_back(python->PyTuple_GetItem(rest, i));
}

std::vector<Object> slots_of(const Frame& frame) {
  const auto attribute = [&](const char* name) { return Reference(python->PyObject_GetAttrString(frame.code, name)); };
  const Reference variables = attribute("co_varnames");
  const Reference cells = attribute("co_cellvars");
  ssize_t count = python->PyTuple_Size(variables.get()) + python->PyTuple_Size(cells.get()) +
                  python->PyTuple_Size(attribute("co_freevars").get()) +
                  python->PyLong_AsLong(attribute("co_stacksize").get());
  // From 3.11 on, an argument that lies in a cell has one slot.
  for (ssize_t cell = 0; minor_version() >= 11 && cell < python->PyTuple_Size(cells.get()); ++cell) {
    for (ssize_t variable = 0; variable < python->PyTuple_Size(variables.get()); ++variable)
      count -= python->PyTuple_GetItem(cells.get(), cell) == python->PyTuple_GetItem(variables.get(), variable) ? 1 : 0;
  }
  std::vector<Object> slots;
  slots.reserve(std::max<ssize_t>(count, 0));
  for (ssize_t place = 0; place < count; ++place)
    slots.push_back(reference_at(frame.address, python->layout.frame_locals + place * sizeof(Object)));
  return slots;
}

Object type_of(Object object) { return field_at(object, kObjectType); }

std::string class_name_of(Object object) { return field_at<const char*>(type_of(object), kTypeName); }

// PyUnicode_AsUTF8 may allocate, which needs the GIL.
std::string text_of(Object string) {
  std::string text;
  if (string == nullptr || python->PyType_IsSubtype(type_of(string), python->PyUnicode_Type) == 0) return text;
  const ssize_t length = python->PyUnicode_GetLength(string);
  for (ssize_t i = 0; i < length; ++i) append_utf8(text, python->PyUnicode_ReadChar(string, i));
  return text;
}

Gil::Gil() : state_(python->PyGILState_Ensure()) {
  python->PyErr_Fetch(&exception_[0], &exception_[1], &exception_[2]);
}

Gil::~Gil() {
  python->PyErr_Restore(exception_[0], exception_[1], exception_[2]);
  python->PyGILState_Release(state_);
}

Reference::Reference(Object object) : object_(object) {
  if (object == nullptr) python->PyErr_Clear();
}

Object global_of(const char* module, const char* name) {
  Object imported = python->PyDict_GetItemString(python->PyImport_GetModuleDict(), module);
  Object globals = imported == nullptr ? nullptr : python->PyModule_GetDict(imported);
  python->PyErr_Clear();
  return globals == nullptr ? nullptr : python->PyDict_GetItemString(globals, name);
}

Object new_none() {
  python->Py_IncRef(python->_Py_NoneStruct);
  return python->_Py_NoneStruct;
}

}  // namespace wg::frameworks::cpython
