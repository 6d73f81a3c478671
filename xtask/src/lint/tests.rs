//! Plants a fault of each kind, and expects it to be reported at its file and line.

use std::sync::Mutex;

use opencl_kernels::File;

use super::*;

/// Comes first in each program, so that a line of the whole text is no line of the planted file.
const HEADER: File = File { path: "test/header.cl", text: "// A header.\n#define ONE 1\n" };
const SOUND: &str = "__kernel void planted(__global uint *data) {\n    data[0] += ONE;\n}\n";

/// A checkout in a temporary folder, with one program.
struct Checkout {
    sh: Shell,
    compilers: Compilers,
    program: Program,
    _folder: xshell::TempDir,
}

impl Checkout {
    fn new(dialect: Dialect, text: &str) -> Self {
        static INSTALLING: Mutex<()> = Mutex::new(());
        let sh = workspace::shell().unwrap();
        let style = sh.read_file("kernels/.clang-format").unwrap();
        let folder = sh.create_temp_dir().unwrap();
        sh.change_dir(folder.path());
        sh.write_file("kernels/.clang-format", style).unwrap();
        let files = vec![HEADER, File { path: "test/planted.cl", text: text.to_owned().leak() }];
        for file in &files {
            sh.write_file(Path::new(FOLDER).join(file.path), file.text).unwrap();
        }
        let _one_at_a_time = INSTALLING.lock();
        let compilers = Compilers::install(&sh, folder.path().join("output")).unwrap();
        let program = Program { name: "test", dialect, files: files.leak(), options: "" };
        Self { sh, compilers, program, _folder: folder }
    }

    fn faults(&self) -> String {
        let mut faults = file_faults(&self.sh, &[self.program]).unwrap();
        faults.extend(program_faults(&self.compilers, &self.program));
        faults.join("\n")
    }

    #[track_caller]
    fn assert_reports(&self, expected: &[&str]) {
        let faults = self.faults();
        for text in expected {
            assert!(faults.contains(text), "`{text}` is not in:\n{faults}");
        }
    }
}

/// The sound kernel with other lines as its body, from line 2 on.
fn with_body(dialect: Dialect, body: &str) -> Checkout {
    Checkout::new(dialect, &SOUND.replace("    data[0] += ONE;", body))
}

#[test]
#[ignore = "installs GPU compilers: cargo test -p xtask -- --ignored"]
fn sound_programs_pass() {
    assert_eq!(Checkout::new(Dialect::Portable, SOUND).faults(), "");
    let ptx = r#"    __asm__("add.u32 %0, %0, 1;" : "+r"(data[0]));"#;
    assert_eq!(with_body(Dialect::Ptx, ptx).faults(), "");
}

#[test]
#[ignore = "installs GPU compilers: cargo test -p xtask -- --ignored"]
fn errors_warnings_and_newer_opencl_c_are_faults() {
    for (body, message) in [
        ("    data[0] = TWO;", "undeclared identifier"),
        ("    uint unused = data[0];", "unused variable"),
        ("    data[0] = work_group_reduce_add(data[0]);", "work_group_reduce_add"),
    ] {
        with_body(Dialect::Portable, body).assert_reports(&["kernels/test/planted.cl:2:", message]);
    }
}

#[test]
#[ignore = "installs GPU compilers: cargo test -p xtask -- --ignored"]
fn each_vendor_is_compiled_for() {
    for (condition, target) in [
        ("__gfx1100__", "gfx1100"),
        ("__NV_CL_C_VERSION", "sm_61"),
        ("__SPIR__", "spir-v"),
        ("__SPIR__ && __clang_major__ != 15", "dg2"),
    ] {
        let text = format!("#if defined {condition}\n#error planted\n#endif\n{SOUND}");
        let expected = ["kernels/test/planted.cl:2:", &format!("does not compile for {target}")];
        Checkout::new(Dialect::Portable, &text).assert_reports(&expected);
    }
}

#[test]
#[ignore = "installs GPU compilers: cargo test -p xtask -- --ignored"]
fn inline_assembly_is_assembled() {
    let ptx = r#"    __asm__("addd.u32 %0, %0, 1;" : "+r"(data[0]));"#;
    with_body(Dialect::Ptx, ptx).assert_reports(&["kernels/test/planted.cl:2:", "addd"]);
    let gcn = r#"    __asm__("v_addd_u32 %0, %0, 1" : "+v"(data[0]));"#;
    let expected = ["kernels/test/planted.cl:2:", "invalid instruction"];
    with_body(Dialect::Portable, gcn).assert_reports(&expected);
}

#[test]
#[ignore = "installs GPU compilers: cargo test -p xtask -- --ignored"]
fn spills_are_faults_on_every_chip() {
    // More values live across a loop than any of the chips has registers.
    let each = |line: &dyn Fn(usize) -> String| (0..300).map(line).collect::<String>();
    let body = format!(
        "    data += get_global_id(0);\n{}    while (v0 != 1) {{\n{}    }}\n{}",
        each(&|i| format!("    uint v{i} = data[{i}];\n")),
        each(&|i| format!("        v{i} = v{i} * v{} + ONE;\n", (i + 7) % 300)),
        each(&|i| format!("    data[{i}] = v{i};\n")),
    );
    let faults = with_body(Dialect::Portable, body.trim_end()).faults();
    for chip in Target::ALL.into_iter().filter(|target| !matches!(target, Target::SpirV)) {
        let expected = format!("kernels/test/planted.cl:1: planted spills registers on {chip}");
        assert!(faults.contains(&expected), "{chip} is not in:\n{faults}");
    }
}

#[test]
#[ignore = "installs GPU compilers: cargo test -p xtask -- --ignored"]
fn bad_formatting_and_unused_files_are_faults() {
    let checkout = with_body(Dialect::Portable, "    data[0]+=ONE;");
    checkout.sh.write_file("kernels/test/forgotten.cl", SOUND).unwrap();
    checkout.assert_reports(&[
        "kernels/test/planted.cl:2:12: error: code should be clang-formatted",
        "kernels/test/forgotten.cl:1: no program uses this file",
    ]);
}

#[test]
#[ignore = "installs GPU compilers: cargo test -p xtask -- --ignored"]
fn the_squaring_loop_is_the_shortest_with_enough_multiplies() {
    let a_loop = |multiplies: usize| {
        let body = "x = (x * x) ^ y;".repeat(multiplies);
        format!("\n#pragma unroll 1\nfor (uint n = data[2]; n; n--) {{ {body} }}")
    };
    let loops = [a_loop(300), a_loop(2), a_loop(32)].concat();
    let body = format!("uint x = data[get_global_id(0)], y = data[1]; {loops} data[0] = x;");
    let Checkout { compilers, program, .. } = &with_body(Dialect::Portable, &body);
    for target in Target::ALL {
        for kernel in compilers.compile("test", &program.source(), &[], target).unwrap() {
            // A multiply and its XOR take from two instructions, to ten at Intel's SIMD32.
            let length = kernel.code.squaring_loop().unwrap();
            assert!((2 * 32..12 * 32).contains(&length), "{length} on {target}");
        }
    }
}
