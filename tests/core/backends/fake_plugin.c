/* A plugin that declines every node. It is built once for each FAULT, and once with none as a stand-in for a GPU's. */
#define _GNU_SOURCE
#include <engine/plugin.h>
#include <signal.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#ifndef FAULT
#define FAULT ""
#endif

static int has_fault(const char* name) { return strcmp(FAULT, name) == 0; }

static const char* option(const EngineArray* options, const char* name, const char* otherwise) {
  for (uint32_t i = 0; i < options->count; ++i) {
    const EngineProperty* property = (const EngineProperty*)((const char*)options->data + (size_t)i * options->stride);
    if (strcmp(property->name, name) == 0) return property->value;
  }
  return otherwise;
}

static EngineStatus fail(EngineError* error, const char* reason, const char* message) {
  snprintf(error->reason, sizeof error->reason, "%s", reason);
  snprintf(error->message, sizeof error->message, "%s", message);
  snprintf(error->remedy, sizeof error->remedy, "Mend it.");
  return ENGINE_FAILED;
}

__attribute__((constructor)) static void start_up(void) {
  if (has_fault("crash_on_load")) raise(SIGILL);
}

/* Starts a daemon outside the process group, and writes down both processes' ids. */
static void leave_descendant(const char* path) {
  const pid_t child = fork();
  if (child == 0) {
    setsid();
    sleep(60);
    _exit(0);
  }
  while (getsid(child) != child) usleep(1000);
  FILE* file = fopen(path, "w");
  if (file == NULL) return;
  fprintf(file, "%d %d %d\n", (int)getppid(), (int)getpid(), (int)child);
  fclose(file);
}

/* Returns once another probe has come this far too. */
static void meet(const char* folder) {
  char path[4096];
  snprintf(path, sizeof path, "%s/first", folder);
  const int first = symlink(".", path) == 0;
  snprintf(path, sizeof path, "%s/second", folder);
  if (!first && symlink(".", path) != 0) abort();
  while (access(path, F_OK) != 0) usleep(1000);
}

static void start_driver(const EngineHost* host, const EngineArray* options) {
  if (option(options, "process_ids", NULL)) leave_descendant(option(options, "process_ids", NULL));
  if (option(options, "meet", NULL)) meet(option(options, "meet", NULL));
  host->announce(host->self, "fakeInit", has_fault("slow") ? 120 : 0);
  if (has_fault("crash")) raise(SIGSEGV);
  if (has_fault("hang")) sleep(600);
  if (has_fault("slow")) sleep(3);
  if (has_fault("exit")) {
    fputs("fatal: no licence\n", stderr);
    exit(7);
  }
  if (has_fault("print")) puts("driver banner");
  if (has_fault("chatter")) fputs("driver banner\n", stderr);
  for (int descriptor = 3; has_fault("scribble") && descriptor < 10; ++descriptor) dprintf(descriptor, "\1rubbish\n");
}

/* Each device is KIND/CARD/PRIORITY/STATE. A card above 9 is known only by its UUID. */
static int report_device(const char* description, const EngineReport* report) {
  struct {
    EngineDevice known;
    char later_fields[64];
  } longer;
  memset(&longer, 0x55, sizeof longer);
  EngineDevice* device = &longer.known;
  memset(device, 0, sizeof *device);
  int card = 0;
  char state[16];
  // NOLINTNEXTLINE(bugprone-unchecked-string-to-number-conversion): the tests write these small numbers
  if (sscanf(description, "%d/%d/%d/%15[a-z]", &device->kind, &card, &device->priority, state) != 4) return 0;

  char address[32];
  snprintf(address, sizeof address, "0000:%02x:00.0", card);
  EngineError problem = {.size = sizeof problem};
  fail(&problem, state, "the card is out of order");
  device->size = has_fault("newer_minor") ? sizeof longer : sizeof *device;
  device->name = "Fake GPU";
  device->pci_address = card > 9 ? NULL : address;
  device->uuid[0] = (uint8_t)card;
  device->total_bytes = device->free_bytes = 1 << 30;
  device->flags = strcmp(state, "hidden") == 0 ? ENGINE_DEVICE_FLAG_HIDDEN : 0;
  device->problem = strcmp(state, "ok") == 0 ? NULL : &problem;
  if (has_fault("shorter_structs")) {
    device->size = offsetof(EngineDevice, priority);
    memset(&device->priority, 0x55, sizeof *device - device->size);
  }
  report->device(report->self, device);
  return 1;
}

static EngineStatus list_devices(const EngineHost* host, const EngineArray* options, const EngineReport* report,
                                 EngineError* error) {
  start_driver(host, options);
  const EngineLibrary library = {sizeof library, "driver", "/lib/libfake.so", "1.2"};
  report->library(report->self, &library);
  if (option(options, "fail", NULL)) return fail(error, option(options, "fail", NULL), "the driver says no");
  if (option(options, "tier", NULL)) return fail(error, ENGINE_REASON_INVALID_OPTION, "no such tier");
  for (const char* rest = option(options, "devices", "2/1/100/ok"); rest != NULL; rest = strchr(rest + 1, ' ')) {
    if (!report_device(rest, report)) return fail(error, ENGINE_REASON_INVALID_OPTION, "devices is malformed");
  }
  return ENGINE_OK;
}

static EngineStatus open_context(const EngineHost* host, const EngineArray* options, const uint32_t* devices,
                                 uint32_t device_count, EngineContext** context, EngineError* error) {
  char lent[8400];
  snprintf(lent, sizeof lent, "opening %u of %u with %u threads, cache %s, data %s", devices[0], device_count,
           host->threads, host->cache_folder, host->data_folder);
  host->log(host->self, ENGINE_LOG_DEBUG, lent);
  if (option(options, "fail_open", NULL)) return fail(error, option(options, "fail_open", NULL), "it will not open");
  *context = malloc(1);
  return ENGINE_OK;
}

#pragma GCC diagnostic ignored "-Wunused-parameter"

static void close_context(EngineContext* context) { free(context); }

static int32_t supports(EngineContext* context, const EngineModel* model, uint32_t program, uint32_t node,
                        EngineError* why) {
  fail(why, ENGINE_REASON_UNSUPPORTED, "it has no kernels");
  return ENGINE_SUPPORT_NO;
}

static EngineStatus refuse(EngineError* error) { return fail(error, ENGINE_REASON_UNSUPPORTED, "it has no kernels"); }

static EngineStatus plan(EngineContext* context, const EngineModel* model, const EngineLimits* limits,
                         EnginePlan* sizes, EngineError* error) {
  return refuse(error);
}

static EngineStatus load(EngineContext* context, const EngineModel* model, const EngineLimits* limits,
                         const EngineWeights* weights, EngineError* error) {
  return refuse(error);
}

static void unload(EngineContext* context) {}
static EngineStatus reserve(EngineContext* context, const EngineStateSize* size, EngineError* error) {
  return refuse(error);
}
static EngineStatus submit(EngineContext* context, const EngineStep* step, EngineError* error) { return refuse(error); }
static EngineStatus collect(EngineContext* context, const EngineArray* outputs, EngineError* error) {
  return refuse(error);
}

#define OPTION(name) {sizeof(EngineOption), name, "for tests"}
static const EngineOption options[] = {OPTION("devices"), OPTION("fail"), OPTION("fail_open"),
                                       OPTION("meet"),    OPTION("tier"), OPTION("process_ids")};

#ifdef FAULT_no_entry_point
#define engine_plugin_entry some_other_function
#endif

void provided_elsewhere(void);

ENGINE_PLUGIN_EXPORT const EnginePlugin* engine_plugin_entry(uint32_t host_major, uint32_t host_minor) {
  static struct {
    EnginePlugin known;
    void* later_calls[4];
  } longer;
  EnginePlugin* table = &longer.known;
  *table = (EnginePlugin){sizeof *table,
                          ENGINE_PLUGIN_ABI_MAJOR,
                          ENGINE_PLUGIN_ABI_MINOR,
                          "9.8.7",
                          {options, sizeof options / sizeof *options, sizeof *options},
                          list_devices,
                          open_context,
                          close_context,
                          supports,
                          plan,
                          load,
                          unload,
                          reserve,
                          submit,
                          collect};
#if defined(FAULT_missing_symbol) || defined(FAULT_missing_dependency) || defined(FAULT_dependency_too_old)
  if (host_major == 0) provided_elsewhere(); /* never called, so that lazy binding would not notice */
#endif
  if (has_fault("abi_too_old")) table->abi_major -= 1;
  if (has_fault("abi_too_new")) table->abi_major += 1;
  if (has_fault("short_table")) table->size = offsetof(EnginePlugin, load);
  if (has_fault("null_call")) table->submit = NULL;
  if (has_fault("newer_minor")) {
    table->abi_minor += 5;
    table->size = sizeof longer;
  }
  return has_fault("null_table") ? NULL : table;
}
