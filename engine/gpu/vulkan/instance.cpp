#include "engine/gpu/vulkan/instance.h"

#include <dlfcn.h>

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "engine/base/error.h"
#include "engine/base/text.h"

namespace wg::vulkan {
namespace {

PFN_vkGetInstanceProcAddr open_loader() {
  // The bundle carries a loader for servers that have a driver but none of their own.
  for (const char* path : {"libvulkan.so.1", "$ORIGIN/../lib/vulkan/libvulkan.so.1"}) {
    if (void* library = dlopen(path, RTLD_NOW))
      return reinterpret_cast<PFN_vkGetInstanceProcAddr>(dlsym(library, "vkGetInstanceProcAddr"));
  }
  throw system_failure("the Vulkan loader, libvulkan.so.1, is not installed");
}

PFN_vkVoidFunction find_in(VkInstance instance, const char* name) {
  static const PFN_vkGetInstanceProcAddr find = open_loader();
  return find(instance, name);
}

// The loader tells why it passed over a driver only to a listener.
VkBool32 note_loader_error(VkDebugUtilsMessageSeverityFlagBitsEXT /*severity*/,
                           VkDebugUtilsMessageTypeFlagsEXT /*type*/, const VkDebugUtilsMessengerCallbackDataEXT* data,
                           void* list) {
  auto& errors = *static_cast<std::vector<std::string>*>(list);
  const std::string_view text = data->pMessage;
  // It says this whether a driver failed or there is none.
  const bool is_summary = text.find("Found no drivers") != std::string_view::npos;
  if (!is_summary && std::ranges::count(errors, text) == 0) errors.emplace_back(text);
  return VK_FALSE;
}

}  // namespace

void check(VkResult result, const char* doing) {
  switch (result) {
    case VK_SUCCESS: return;
    case VK_ERROR_LAYER_NOT_PRESENT:
      throw system_failure("WARPGLASS_VALIDATE is set, but the Vulkan validation layer is not installed");
    case VK_ERROR_OUT_OF_HOST_MEMORY: throw system_failure("the host ran out of memory while {}", doing);
    case VK_ERROR_OUT_OF_DEVICE_MEMORY: throw system_failure("the device ran out of memory while {}", doing);
    case VK_ERROR_DEVICE_LOST: throw system_failure("the device was lost while {}", doing);
    default: throw system_failure("Vulkan failed with VkResult {} while {}", static_cast<int>(result), doing);
  }
}

Instance& Instance::get() {
  static auto* const instance = new Instance;
  return *instance;
}

PFN_vkVoidFunction Instance::find(const char* name) const { return find_in(handle_, name); }

Instance::Instance() {
  const char* setting = std::getenv("WARPGLASS_VALIDATE");
  const bool validate = setting != nullptr && std::string_view(setting) == "1";

  const VkApplicationInfo application{
      .sType = VK_STRUCTURE_TYPE_APPLICATION_INFO, .pApplicationName = "warpglass", .apiVersion = VK_API_VERSION_1_3};
  const VkDebugUtilsMessengerCreateInfoEXT listen_to_loader{
      .sType = VK_STRUCTURE_TYPE_DEBUG_UTILS_MESSENGER_CREATE_INFO_EXT,
      .messageSeverity = VK_DEBUG_UTILS_MESSAGE_SEVERITY_ERROR_BIT_EXT,
      .messageType = VK_DEBUG_UTILS_MESSAGE_TYPE_GENERAL_BIT_EXT,
      .pfnUserCallback = note_loader_error,
      .pUserData = &loader_errors_};
  const char* layer = "VK_LAYER_KHRONOS_validation";
  const char* extensions[] = {VK_EXT_DEBUG_UTILS_EXTENSION_NAME, VK_EXT_VALIDATION_FEATURES_EXTENSION_NAME};
  const auto synchronisation = VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT;
  const VkValidationFeaturesEXT features{.sType = VK_STRUCTURE_TYPE_VALIDATION_FEATURES_EXT,
                                         .pNext = &listen_to_loader,
                                         .enabledValidationFeatureCount = 1,
                                         .pEnabledValidationFeatures = &synchronisation};
  VkInstanceCreateInfo create{.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
                              .pNext = &listen_to_loader,
                              .pApplicationInfo = &application,
                              .enabledExtensionCount = 1,
                              .ppEnabledExtensionNames = extensions};
  if (validate) {
    create.pNext = &features;
    create.enabledLayerCount = 1;
    create.ppEnabledLayerNames = &layer;
    create.enabledExtensionCount = std::size(extensions);
  }
  const auto create_instance = reinterpret_cast<PFN_vkCreateInstance>(find_in(nullptr, "vkCreateInstance"));
  const VkResult result = create_instance(&create, nullptr, &handle_);
  if (result == VK_ERROR_INCOMPATIBLE_DRIVER)
    throw system_failure("{}", load_failure().empty() ? "no Vulkan driver is installed" : load_failure());
  check(result, "starting");
#define WG_LOAD(name) (name) = reinterpret_cast<PFN_vk##name>(find("vk" #name));
  WG_VULKAN_FUNCTIONS(WG_LOAD)
#undef WG_LOAD

  if (!validate) return;

  const auto list_layers =
      reinterpret_cast<PFN_vkEnumerateInstanceLayerProperties>(find_in(nullptr, "vkEnumerateInstanceLayerProperties"));
  uint32_t count = 0;
  list_layers(&count, nullptr);
  std::vector<VkLayerProperties> layers(count);
  list_layers(&count, layers.data());
  for (const VkLayerProperties& one : layers) {
    if (one.layerName == std::string_view(layer)) layer_version_ = one.specVersion;
  }

  const VkDebugUtilsMessengerCreateInfoEXT listen{
      .sType = VK_STRUCTURE_TYPE_DEBUG_UTILS_MESSENGER_CREATE_INFO_EXT,
      .messageSeverity =
          VK_DEBUG_UTILS_MESSAGE_SEVERITY_WARNING_BIT_EXT | VK_DEBUG_UTILS_MESSAGE_SEVERITY_ERROR_BIT_EXT,
      .messageType = VK_DEBUG_UTILS_MESSAGE_TYPE_VALIDATION_BIT_EXT | VK_DEBUG_UTILS_MESSAGE_TYPE_PERFORMANCE_BIT_EXT,
      .pfnUserCallback = on_message,
      .pUserData = this};
  VkDebugUtilsMessengerEXT messenger = VK_NULL_HANDLE;
  check(CreateDebugUtilsMessengerEXT(handle_, &listen, nullptr, &messenger), "starting validation");
}

VkBool32 Instance::on_message(VkDebugUtilsMessageSeverityFlagBitsEXT /*severity*/,
                              VkDebugUtilsMessageTypeFlagsEXT /*type*/,
                              const VkDebugUtilsMessengerCallbackDataEXT* data, void* self) {
  auto& instance = *static_cast<Instance*>(self);
  const std::lock_guard lock(instance.mutex_);
  fmt::print(stderr, "Vulkan validation: {}\n", data->pMessage);
  if (instance.first_message_.empty()) instance.first_message_ = data->pMessage;
  return VK_FALSE;
}

std::string Instance::load_failure() const {
  const auto mention = [&](std::string_view word) {
    return std::ranges::any_of(loader_errors_,
                               [&](const std::string& text) { return text.find(word) != std::string::npos; });
  };
  // The loader calls a driver an ICD. Its other errors are about layers.
  if (!mention("ICD") && !mention("loader_get_json")) return "";
  return "a Vulkan driver failed to load: " + join(loader_errors_, "; ") +
         (mention("libGLX_nvidia") ? " (NVIDIA's driver needs libEGL.so.1, which Debian and Ubuntu have in libegl1)"
                                   : "");
}

void Instance::throw_if_invalid() {
  const std::lock_guard lock(mutex_);
  if (!first_message_.empty()) throw system_failure("Vulkan validation: {}", std::exchange(first_message_, {}));
}

std::vector<VkPhysicalDevice> Instance::physical_devices() const {
  uint32_t count = 0;
  // With drivers installed but none for this machine's hardware, the loader fails here.
  if (EnumeratePhysicalDevices(handle_, &count, nullptr) != VK_SUCCESS) count = 0;
  std::vector<VkPhysicalDevice> devices(count);
  if (count > 0) check(EnumeratePhysicalDevices(handle_, &count, devices.data()), "listing devices");
  std::erase_if(devices, [&](VkPhysicalDevice device) {
    VkPhysicalDeviceProperties properties;
    GetPhysicalDeviceProperties(device, &properties);
    return properties.apiVersion < VK_API_VERSION_1_2;
  });
  if (devices.empty() && !load_failure().empty()) throw system_failure("{}", load_failure());
  if (devices.empty()) throw system_failure("no driver offers a Vulkan 1.2 device");
  return devices;
}

}  // namespace wg::vulkan
