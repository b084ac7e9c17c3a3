// Finds the record_function ranges that a program opened before the recorder was loaded.
#pragma once

namespace wg::frameworks {

// PyTorch tells no callback of such a range, not even of its end. So each that is open on the main thread is entered
// anew there, before that runs its next instruction of Python.
void reopen_early_ranges();

}  // namespace wg::frameworks
