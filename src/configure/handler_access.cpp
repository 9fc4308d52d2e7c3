#include "configure/handler_access.h"

#include "configure/backup.h"
#include "configure/document.h"
#include "configure/planners.h"

namespace gpunode {
namespace {

constexpr const char* kVariableKey = "accept-nvidia-visible-devices-envvar-when-unprivileged";
constexpr const char* kMountsKey = "accept-nvidia-visible-devices-as-volume-mounts";

bool refuses_variable(const std::optional<std::string>& text) {
  const Settings settings = read_settings(text.value_or(""), Syntax::toml).value_or(Settings());
  const Setting* setting = find_setting(settings, {kVariableKey});
  return setting != nullptr && same_value(setting->literal, "false");
}

}  // namespace

Result<Plan> plan_handler_access(const Host& host, HandlerAccess access) {
  Plan plan{.backup_directory = backup_directory_of(host, kToolkitConfigPath)};
  if (access == HandlerAccess::variable_as_before) {
    const Result<std::vector<FileEdit>> made = read_backups(host, plan.backup_directory);
    if (!made) return fail(made.error());
    if (made->empty() || refuses_variable(made->front().before) || !refuses_variable(made->front().after))
      return plan;
  }
  Result<Document> document = load_document(host, kToolkitConfigPath, Syntax::toml);
  if (!document) return fail(document.error());
  document->set({kMountsKey}, "true");
  if (access != HandlerAccess::mounts_and_variable)
    document->set({kVariableKey}, access == HandlerAccess::mounts_only ? "false" : "true");
  return add_edits({*document}, plan).map([&] { return plan; });
}

Result<Plan> plan_handler_access_undo(const Host& host) {
  Plan plan{.backup_directory = backup_directory_of(host, kToolkitConfigPath), .undoes = true};
  return plan_undo(host, plan).map([&] { return plan; });
}

}  // namespace gpunode
