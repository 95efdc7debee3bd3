"""What is installed, what it links, and the man page and completions."""

import os
import re

import pytest
from prefix import Prefix, cmake, exported_symbols, need, own_plugins, prefix_fixture, run  # noqa: F401

UNWANTED_LIBRARY = re.compile(r"lib(cuda|cublas|curand|nv|vulkan|OpenCL|amdhip|curl)")
GPU_SYMBOL = re.compile(r"(cu|cuda|cublas|curand|nvrtc|vk)[A-Z]\w+")
SYSTEM_LIBRARY = re.compile(r"ld-linux|lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+|[atl]san|ubsan)\.so")


def needed_libraries(file):
    libraries = re.findall(r"\(NEEDED\).*\[(.+)\]", run(need("readelf"), "--dynamic", file))
    assert libraries, f"{file} needs not even libc"
    return libraries


def symbols(*files, kinds):
    lines = map(str.split, run(need("nm"), "--portability", *files).splitlines())
    return {words[0].split("@")[0] for words in lines if len(words) > 1 and words[1] in kinds}


def test_a_moved_installation_runs_on_its_own_files(prefix):
    assert {name: plugin["path"] for name, plugin in prefix.plugins().items()} == {
        "cpu": str(prefix.path / "lib/engine/plugins/cpu.so")
    }
    result = prefix("run", "demo", "--raw", "-p", "It was", "-n", 4)
    assert result.stdout.strip()
    assert "probed in this process" not in result.stderr


def test_no_installed_text_names_the_build_or_the_first_prefix(prefix, build_folder, source_folder):
    files = [*prefix.path.glob("share/cmake/*/*"), *prefix.path.glob("share/pkgconfig/*")]
    assert len(files) >= 4
    for file in [*files, prefix.path / "share/engine/sdk/kit.cpp"]:
        for folder in (build_folder, source_folder, prefix.path.with_name("first")):
            assert f"{folder}/" not in file.read_text()


def test_every_installed_file_belongs_to_a_package(build_folder, tmp_path):
    others = {cache.parent for cache in build_folder.glob("*/**/CMakeCache.txt")}  # such as the builds for Windows
    own = [script for script in build_folder.rglob("cmake_install.cmake") if others.isdisjoint(script.parents)]
    scripts = "".join(script.read_text() for script in own)
    components = set(re.findall(r'CMAKE_INSTALL_COMPONENT\S* STREQUAL "(\w+)"', scripts))
    # Older CMakes put an x on either side, and all name "Unspecified" for the rules that only enter a folder.
    assert {re.sub(r"^x(.*)x$", r"\1", name) for name in components} - {"Unspecified"} == {
        "core",
        "sdk",
        *(["library"] if any(build_folder.glob("lib/libengine.so*")) else []),
        *(plugin.stem for plugin in own_plugins()),
    }
    cmake("--install", build_folder, "--prefix", tmp_path, "--component", "Unspecified")
    assert list(tmp_path.iterdir()) == []


def test_the_core_alone_says_that_it_needs_a_plugin(tmp_path):
    assert "plugin" in Prefix(tmp_path, ["core"])("run", "demo", "-p", "Hello", status=3).stderr


def test_the_core_links_no_gpu_library_and_no_libcurl(prefix):
    binaries = [file for file in [*prefix.path.glob("bin/*"), *prefix.path.glob("lib/**/*")] if file.is_file()]
    binaries = [file for file in binaries if file.parent.name != "plugins" and file.read_bytes().startswith(b"\x7fELF")]
    assert {"engine", "engine-probe", "libengine.so.1"} <= {file.name for file in binaries}
    for file in binaries:
        loaded = [line.split()[0] for line in run(need("ldd"), file).splitlines()]
        assert [name for name in loaded if UNWANTED_LIBRARY.match(name)] == [], file
        assert [name for name in symbols(file, kinds="UTtWw") if GPU_SYMBOL.fullmatch(name)] == [], file


@pytest.mark.parametrize("plugin", own_plugins(), ids=lambda path: path.stem)
def test_a_plugin_exports_one_symbol_and_has_nothing_of_the_core(plugin, build_folder):
    assert exported_symbols(plugin) == ["engine_plugin_entry"]
    assert [name for name in needed_libraries(plugin) if not SYSTEM_LIBRARY.match(name)] == []
    of_the_core = symbols(*build_folder.glob("core/*/libengine_*.a"), kinds="T")
    assert len(of_the_core) > 100
    assert symbols(plugin, kinds="UTt") & of_the_core == set()


@pytest.fixture(scope="module")
def flags(prefix):
    """The long flags of each command, by its help."""
    commands = re.findall(r"^  (\w+)  ", prefix("--help").stdout.split("Commands:")[1], re.MULTILINE)
    assert {"run", "doctor", "conformance"} <= set(commands)
    pattern = re.compile(r"^ {2,10}(?:-\w, *)?(--[\w-]+)", re.MULTILINE)
    return {command: set(pattern.findall(prefix(command, "--help").stdout)) for command in commands}


def test_the_man_page_has_every_command_and_flag(prefix, flags):
    page = (prefix.path / "share/man/man1/engine.1").read_text().replace("\\-", "-")
    everywhere = page.split(".SH OPTIONS OF EVERY COMMAND")[1]
    sections = {section.split()[0].strip('"'): section for section in page.split('.SS "engine ')[1:]}
    assert sections.keys() == flags.keys()
    for command, section in sections.items():
        assert flags[command] <= set(re.findall(r"--[\w-]+", section + everywhere))


def test_the_man_page_is_sound_roff(prefix):
    page = prefix.path / "share/man/man1/engine.1"
    assert run("sh", "-c", '"$0" -man -Tutf8 -ww -z "$1" 2>&1', need("groff"), page) == ""


def complete_in_bash(prefix, line):
    script = """source "$1"; shift; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1))
        _engine engine "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"; printf '%s\\n' "${COMPREPLY[@]}" """
    file = prefix.path / "share/bash-completion/completions/engine"
    return run(need("bash"), "-c", script, "bash", file, *line.split(" ")).split()


def complete_in_fish(prefix, line):
    file = prefix.path / "share/fish/vendor_completions.d/engine.fish"
    path = f"{prefix.path}/bin:{os.environ['PATH']}"
    script = "source $argv[1]; complete -C $argv[2]"
    offered = run(need("fish"), "-N", "-c", script, file, line, env=prefix.environment_with({"PATH": path}))
    return [candidate.split("\t")[0] for candidate in offered.splitlines()]


@pytest.mark.parametrize("complete", [complete_in_bash, complete_in_fish])
def test_a_shell_completes_every_command_and_flag(prefix, flags, complete):
    assert set(complete(prefix, "engine ")) == flags.keys()
    assert complete(prefix, "engine -v doc") == ["doctor"]
    for command in flags:
        assert set(complete(prefix, f"engine {command} --")) == flags[command]


# zsh completes only in its line editor, so this types into one on a terminal of its own.
TYPE_IN_ZSH = r"""
zmodload zsh/zpty
zpty shell zsh -f -i
zpty -w shell "fpath=($1 \$fpath); autoload compinit; compinit -u -D; engine() { print GOT \$@ END; }"
zpty -w shell "$2"
zpty -r -m shell seen '*GOT [a-z]* END*'
print -r -- "$seen"
"""


def test_zsh_completes_a_command_and_its_flags(prefix):
    folder = prefix.path / "share/zsh/site-functions"
    typed = "engine perp\tdemo --again\t--chu\t2"
    seen = run(need("zsh"), "-f", "-c", TYPE_IN_ZSH, "zsh", folder, typed, env=prefix.environment, timeout=120)
    assert "GOT perplexity demo --against-reference --chunks 2 END" in seen
