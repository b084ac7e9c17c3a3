// The program's own CPython: its functions, and the frames of the calling thread.
//
// Launchers drop the GIL, and taking it back under one of their locks could deadlock. So frames are read without it.
// That is safe for a thread's own frames: they stand still while it is in C code, and they keep their code alive.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "capture/recorders/frameworks/cache.h"
#include "capture/recorders/spool/origins.h"

namespace wg::frameworks::cpython {

using Object = void*;

// PyMethodDef, for a function that takes any arguments.
struct Method {
  const char* name;
  Object (*call)(Object self, Object arguments);
  int flags = 1;
  const char* documentation = nullptr;
};

// These need the GIL. None of them runs Python code as it is used here, which Dynamo would try to compile.
struct Api {
  void (*Py_IncRef)(Object);
  void (*Py_DecRef)(Object);
  Object (*PyImport_GetModuleDict)();
  Object (*PyObject_GetAttrString)(Object, const char*);
  Object (*PyObject_GenericGetDict)(Object, void*);
  int (*PyType_IsSubtype)(Object, Object);
  Object (*PyDict_GetItemString)(Object, const char*);
  int (*PyDict_Next)(Object, ssize_t*, Object*, Object*);
  Object (*PySequence_GetItem)(Object, ssize_t);
  ssize_t (*PySequence_Size)(Object);
  long (*PyLong_AsLong)(Object);
  Object (*PyLong_FromVoidPtr)(void*);
  void* (*PyLong_AsVoidPtr)(Object);
  Object (*PyCFunction_NewEx)(Method*, Object, Object);
  Object (*PyWeakref_NewRef)(Object, Object);
  void (*PyErr_Clear)();
  // These two may run Python code.
  Object (*PyImport_ImportModule)(const char*);
  Object (*PyObject_CallMethod)(Object, const char*, const char*, ...);
};

struct Frame {
  Object code = nullptr;
  int offset = 0;  // of the running instruction, in bytes
  const void* address = nullptr;
};

// Whether the process has a CPython whose frames can be read.
bool is_present();
// Why it has one whose frames cannot be read, or else nothing.
std::string obstacle();
const Api& api();
int minor_version();
// With the GIL, between two of its instructions.
void run_on_main_thread(int (*work)(void*));
// The calling thread's PyThreadState, or null if it is in no Python frame.
const void* running_thread();

// Keeps the interpreter from shutting down meanwhile. All below need one that is true.
class Visit {
 public:
  Visit();
  // Of another thread, from running_thread(). It holds the GIL meanwhile, so the caller must hold no lock.
  explicit Visit(const void* other_thread);
  Visit(const Visit&) = delete;
  Visit& operator=(const Visit&) = delete;
  ~Visit();

  // False where this thread has no Python frame, and once the interpreter has begun to shut down.
  explicit operator bool() const { return innermost_ != nullptr; }
  // Changes whenever this thread has run Python code.
  Hash position() const;
  // The innermost first. A very deep stack loses its outer frames.
  void read_frames(std::vector<Frame>& frames) const;

 private:
  bool begin();
  void enter(const void* thread);

  bool is_counted_ = false;
  std::optional<int> gil_state_;
  const void* innermost_ = nullptr;
};

// Tells one instruction from all others, even where a code object takes the address of one that was freed.
Hash identity_of(const Frame& frame);
spool::CallSite site_of(const Frame& frame);
// Null where there is none.
Object first_argument(const Frame& frame);
// Appends the named ones, which may be null, and then those of `*args`.
void arguments_of(const Frame& frame, std::vector<Object>& arguments);
// Its variables and its stack, of which any may be stale. It needs the GIL.
std::vector<Object> slots_of(const Frame& frame);
Object type_of(Object object);
std::string class_name_of(Object object);
// Empty for what is no string.
std::string text_of(Object string);

// Holds the GIL, and keeps the thread's pending exception apart from any that is raised meanwhile.
class Gil {
 public:
  Gil();
  Gil(const Gil&) = delete;
  Gil& operator=(const Gil&) = delete;
  ~Gil();

 private:
  int state_;
  Object exception_[3] = {};
};

// Owns the result of a call. A call that failed gives a null one, and its exception is dropped.
class Reference {
 public:
  explicit Reference(Object object);
  Reference(const Reference&) = delete;
  Reference& operator=(const Reference&) = delete;
  ~Reference() { api().Py_DecRef(object_); }

  Object get() const { return object_; }

 private:
  Object object_;
};

// A global of a module that the program has imported, or null. It is borrowed.
Object global_of(const char* module, const char* name);
Object new_none();

}  // namespace wg::frameworks::cpython
