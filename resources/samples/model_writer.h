// The writer that the samples and the tests make their models with.
#pragma once

#include "engine/onnx/model_writer.h"
