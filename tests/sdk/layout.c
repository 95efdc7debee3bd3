/* The ABI's headers are C99, and no field of theirs ever moves: a struct may only grow at its end. */
#include <engine/plugin_sampling.h>
#include <engine/plugin_timing.h>
#include <stddef.h>

#define AT(type, field, offset) (offsetof(type, field) == (offset))
#define PIN(type, bytes, fields) typedef char type##KeepsItsLayout[sizeof(type) >= (bytes) && (fields) ? 1 : -1]

#if UINTPTR_MAX == UINT64_MAX
PIN(EngineArray, 16, AT(EngineArray, data, 0) && AT(EngineArray, count, 8) && AT(EngineArray, stride, 12));
PIN(EngineError, 1608,
    AT(EngineError, vendor_code, 4) && AT(EngineError, reason, 8) && AT(EngineError, message, 72) &&
        AT(EngineError, remedy, 1096));
PIN(EngineProperty, 24, AT(EngineProperty, name, 8) && AT(EngineProperty, value, 16));
PIN(EngineHost, 56,
    AT(EngineHost, threads, 4) && AT(EngineHost, self, 8) && AT(EngineHost, cache_folder, 16) &&
        AT(EngineHost, data_folder, 24) && AT(EngineHost, log, 32) && AT(EngineHost, announce, 40) &&
        AT(EngineHost, progress, 48));
PIN(EngineDevice, 96,
    AT(EngineDevice, kind, 4) && AT(EngineDevice, name, 8) && AT(EngineDevice, pci_address, 16) &&
        AT(EngineDevice, uuid, 24) && AT(EngineDevice, total_bytes, 40) && AT(EngineDevice, free_bytes, 48) &&
        AT(EngineDevice, priority, 56) && AT(EngineDevice, flags, 60) && AT(EngineDevice, page_sizes, 64) &&
        AT(EngineDevice, step_tokens, 68) && AT(EngineDevice, capabilities, 72) && AT(EngineDevice, problem, 88));
PIN(EngineLibrary, 32, AT(EngineLibrary, name, 8) && AT(EngineLibrary, path, 16) && AT(EngineLibrary, version, 24));
PIN(EngineReport, 40,
    AT(EngineReport, self, 8) && AT(EngineReport, device, 16) && AT(EngineReport, library, 24) &&
        AT(EngineReport, warning, 32));
PIN(EngineConstant, 56,
    AT(EngineConstant, rank, 4) && AT(EngineConstant, dimensions, 8) && AT(EngineConstant, name, 40) &&
        AT(EngineConstant, encoding, 48));
PIN(EngineValue, 56,
    AT(EngineValue, type, 4) && AT(EngineValue, axis, 8) && AT(EngineValue, rank, 12) &&
        AT(EngineValue, dimensions, 16) && AT(EngineValue, constant, 48));
PIN(EngineAttribute, 40,
    AT(EngineAttribute, kind, 4) && AT(EngineAttribute, name, 8) && AT(EngineAttribute, integer, 16) &&
        AT(EngineAttribute, real, 24) && AT(EngineAttribute, text, 32));
PIN(EngineNode, 64,
    AT(EngineNode, flags, 4) && AT(EngineNode, op, 8) && AT(EngineNode, inputs, 16) && AT(EngineNode, outputs, 24) &&
        AT(EngineNode, input_count, 32) && AT(EngineNode, output_count, 36) && AT(EngineNode, attributes, 40) &&
        AT(EngineNode, cache, 56));
PIN(EngineProgram, 64,
    AT(EngineProgram, values, 8) && AT(EngineProgram, nodes, 24) && AT(EngineProgram, inputs, 40) &&
        AT(EngineProgram, outputs, 48) && AT(EngineProgram, input_count, 56) && AT(EngineProgram, output_count, 60));
PIN(EngineCache, 32,
    AT(EngineCache, kind, 4) && AT(EngineCache, element, 8) && AT(EngineCache, pool, 16) &&
        AT(EngineCache, heads, 20) && AT(EngineCache, key_size, 24) && AT(EngineCache, value_size, 28));
PIN(EngineModel, 56,
    AT(EngineModel, pool_count, 4) && AT(EngineModel, constants, 8) && AT(EngineModel, caches, 24) &&
        AT(EngineModel, programs, 40));
PIN(EngineWeights, 32, AT(EngineWeights, self, 8) && AT(EngineWeights, acquire, 16) && AT(EngineWeights, release, 24));
PIN(EngineLimits, 24,
    AT(EngineLimits, tokens, 4) && AT(EngineLimits, wanted, 8) && AT(EngineLimits, sequences, 12) &&
        AT(EngineLimits, context, 16) && AT(EngineLimits, page_size, 20));
PIN(EnginePlan, 48,
    AT(EnginePlan, weight_bytes, 8) && AT(EnginePlan, scratch_bytes, 16) && AT(EnginePlan, driver_bytes, 24) &&
        AT(EnginePlan, slot_bytes, 32) && AT(EnginePlan, page_bytes, 40));
PIN(EngineStateSize, 16, AT(EngineStateSize, slots, 4) && AT(EngineStateSize, pages, 8));
PIN(EngineSequence, 32,
    AT(EngineSequence, tokens, 4) && AT(EngineSequence, past, 8) && AT(EngineSequence, source_slot, 12) &&
        AT(EngineSequence, destination_slot, 16) && AT(EngineSequence, page_tables, 24));
PIN(EngineCopy, 16, AT(EngineCopy, pool, 4) && AT(EngineCopy, source, 8) && AT(EngineCopy, destination, 12));
PIN(EngineBuffer, 24, AT(EngineBuffer, data, 8) && AT(EngineBuffer, bytes, 16));
PIN(EngineStep, 72,
    AT(EngineStep, program, 4) && AT(EngineStep, sequences, 8) && AT(EngineStep, copies, 24) &&
        AT(EngineStep, inputs, 40) && AT(EngineStep, wanted, 56) && AT(EngineStep, wanted_count, 64));
PIN(EngineOption, 24, AT(EngineOption, name, 8) && AT(EngineOption, description, 16));
PIN(EnginePlugin, 128,
    AT(EnginePlugin, abi_major, 4) && AT(EnginePlugin, abi_minor, 8) && AT(EnginePlugin, version, 16) &&
        AT(EnginePlugin, options, 24) && AT(EnginePlugin, list_devices, 40) && AT(EnginePlugin, open, 48) &&
        AT(EnginePlugin, close, 56) && AT(EnginePlugin, supports, 64) && AT(EnginePlugin, plan, 72) &&
        AT(EnginePlugin, load, 80) && AT(EnginePlugin, unload, 88) && AT(EnginePlugin, reserve_state, 96) &&
        AT(EnginePlugin, submit, 104) && AT(EnginePlugin, wait, 112) && AT(EnginePlugin, extension, 120));
PIN(EngineAdjustment, 16,
    AT(EngineAdjustment, token, 4) && AT(EngineAdjustment, factor, 8) && AT(EngineAdjustment, offset, 12));
PIN(EngineSamplingRow, 64,
    AT(EngineSamplingRow, temperature, 4) && AT(EngineSamplingRow, top_k, 8) && AT(EngineSamplingRow, top_p, 12) &&
        AT(EngineSamplingRow, min_p, 16) && AT(EngineSamplingRow, logprobs, 20) && AT(EngineSamplingRow, seed, 24) &&
        AT(EngineSamplingRow, position, 32) && AT(EngineSamplingRow, adjustments, 40) &&
        AT(EngineSamplingRow, mask, 56));
PIN(EngineSampling, 32,
    AT(EngineSampling, output, 4) && AT(EngineSampling, rows, 8) && AT(EngineSampling, fed_input, 24));
PIN(EngineSample, 180,
    AT(EngineSample, token, 4) && AT(EngineSample, non_finite, 8) && AT(EngineSample, logprob, 12) &&
        AT(EngineSample, top_count, 16) && AT(EngineSample, top_tokens, 20) && AT(EngineSample, top_logprobs, 100));
PIN(EngineSamplingExtension, 32,
    AT(EngineSamplingExtension, can_sample, 8) && AT(EngineSamplingExtension, submit, 16) &&
        AT(EngineSamplingExtension, wait, 24));
PIN(EngineTiming, 40,
    AT(EngineTiming, name, 8) && AT(EngineTiming, runs, 16) && AT(EngineTiming, seconds, 24) &&
        AT(EngineTiming, bytes, 32));
PIN(EngineTimingExtension, 24, AT(EngineTimingExtension, start, 8) && AT(EngineTimingExtension, stop, 16));
#endif
