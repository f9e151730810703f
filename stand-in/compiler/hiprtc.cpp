// hiprtc's calls. The real hiprtc judges every source; what it accepts is then built for the host too.
#include <dlfcn.h>

#include <cstdio>
#include <cstring>

#include "../code_object.h"
#include "compiler.h"

#define ENTER GATE_ON(current_device(), InternalError)
#define ENTER_WITH(program) \
    ENTER;                  \
    if (!program) return InvalidProgram

namespace stand_in {
namespace {

enum { InvalidProgram = 4, NameExpressionNotValid = 10, InternalError = 11 };

template <class Result = int, class... Arguments> Result real(const char* name, Arguments... arguments) {
    static void* const library = dlopen(setting("STAND_IN_HIPRTC").c_str(), RTLD_NOW);
    if (!library) {
        std::fprintf(stderr, "HIP stand-in: STAND_IN_HIPRTC must name the real libhiprtc\n");
        std::abort();
    }
    return reinterpret_cast<Result (*)(Arguments...)>(dlsym(library, name))(arguments...);
}

std::string real_text(void* program, const char* size_call, const char* text_call) {
    size_t size = 0;
    real(size_call, program, &size);
    std::string text(size, '\0');
    if (size) real(text_call, program, text.data());
    return text;
}

int compile_with_real(Program& program) {
    std::vector<const char*> names, texts, options;
    for (auto& [name, text] : program.headers) {
        names.push_back(name.c_str());
        texts.push_back(text.c_str());
    }
    std::string architecture = "--gpu-architecture=" + program.compiled_as;
    options.push_back(architecture.c_str());
    for (auto& option : program.options) options.push_back(option.c_str());

    void* handle = nullptr;
    const char* name = program.name.empty() ? nullptr : program.name.c_str();
    if (int error = real("hiprtcCreateProgram", &handle, program.source.c_str(), name, int(names.size()), texts.data(), names.data()))
        return error;
    for (auto& [expression, symbol] : program.symbols) real("hiprtcAddNameExpression", handle, expression.c_str());
    int status = real("hiprtcCompileProgram", handle, int(options.size()), options.data());
    program.log = real_text(handle, "hiprtcGetProgramLogSize", "hiprtcGetProgramLog").c_str();
    if (status == Success) {
        program.code = real_text(handle, "hiprtcGetCodeSize", "hiprtcGetCode");
        program.code.resize(elf_size(program.code.data()));
        for (auto& [expression, symbol] : program.symbols) {
            const char* lowered = nullptr;
            if (real("hiprtcGetLoweredName", handle, expression.c_str(), &lowered) == Success) symbol = lowered;
        }
    }
    real("hiprtcDestroyProgram", &handle);
    return status;
}

}  // namespace

EXPORT const char* hiprtcGetErrorString(int status) { return real<const char*>("hiprtcGetErrorString", status); }

EXPORT int hiprtcVersion(int* major, int* minor) {
    ENTER;
    return real("hiprtcVersion", major, minor);
}

EXPORT int hiprtcCreateProgram(Program** out, const char* source, const char* name, int count, const char** texts, const char** names) {
    ENTER;
    *out = new Program{source, name ? name : ""};
    for (int k = 0; k < count; k++) (*out)->headers[names[k]] = texts[k];
    return Success;
}

EXPORT int hiprtcDestroyProgram(Program** program) {
    ENTER_WITH(*program);
    delete *program;
    return Success;
}

EXPORT int hiprtcAddNameExpression(Program* program, const char* expression) {
    ENTER_WITH(program);
    program->symbols[expression];
    return Success;
}

EXPORT int hiprtcCompileProgram(Program* program, int count, const char** options) {
    ENTER_WITH(program);
    program->target = current_target();
    for (std::string option : std::vector(options, options + count)) {
        if (starts_with(option, "--gpu-architecture=") || starts_with(option, "--offload-arch="))
            program->target = option.substr(option.find('=') + 1);
        else
            program->options.push_back(option);
    }
    program->compiled_as = setting("STAND_IN_COMPILE_AS", program->target.c_str());
    if (load_cached(*program)) return Success;
    if (int status = compile_with_real(*program)) return status;
    program->code += build_for_host(*program);
    store_cached(*program);
    return Success;
}

EXPORT int hiprtcGetLoweredName(Program* program, const char* expression, const char** out) {
    ENTER_WITH(program);
    auto found = program->symbols.find(expression);
    if (found == program->symbols.end() || found->second.empty()) return NameExpressionNotValid;
    *out = found->second.c_str();
    return Success;
}

EXPORT int hiprtcGetProgramLogSize(Program* program, size_t* size) {
    ENTER_WITH(program);
    *size = program->log.empty() ? 0 : program->log.size() + 1;
    return Success;
}

EXPORT int hiprtcGetProgramLog(Program* program, char* out) {
    ENTER_WITH(program);
    if (!program->log.empty()) std::strcpy(out, program->log.c_str());
    return Success;
}

EXPORT int hiprtcGetCodeSize(Program* program, size_t* size) {
    ENTER_WITH(program);
    *size = program->code.size();
    return Success;
}

EXPORT int hiprtcGetCode(Program* program, char* out) {
    ENTER_WITH(program);
    program->code.copy(out, program->code.size());
    return Success;
}

}  // namespace stand_in
