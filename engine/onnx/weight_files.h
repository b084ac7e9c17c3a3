// The files beside a model that it needs.
#pragma once

#include <map>
#include <string>

namespace wg {

// Their paths, by the locations that the model gives. Throws where one is missing, or leaves the model's folder.
std::map<std::string, std::string> weight_files_of(const std::string& model_path);

}  // namespace wg
