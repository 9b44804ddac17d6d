//! Input as compilers, shells and other systems write it.

use serde_json::{Value, json};

use crate::folder::Folder;
use crate::skip::unless_lacking;

const QUOTED_LINE: &str = "out[i] = tile[63 - threadIdx.x];";

fn heading(kind: &str, architecture: &str) -> String {
    format!(
        "\nFatbin {kind} code:\n================\narch = {architecture}\ncode version = [9,0]\n"
    )
}

/// Each module is a file of the folder, with another architecture and another name for its kernel.
fn listing(folder: &Folder, modules: &[(&str, &str, &str)]) {
    let module = |&(file, architecture, kernel): &(&str, &str, &str)| {
        let code = folder.read(file).replace("sm_90", architecture).replace("reverse", kernel);
        let (elf, ptx) = (heading("elf", architecture), heading("ptx", architecture));
        format!("\nmember lib.a:{kernel}.o:\n{elf}{ptx}ptxasOptions = -g\n\n{code}")
    };
    folder.write("dump.ptx", modules.iter().map(module).collect::<String>());
}

fn verdicts(folder: &Folder, flags: &str) -> Value {
    let run = folder.run(&format!("check dump.ptx --block 64 --format json{flags}"));
    let records = run.stdout.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    records.map(|record| json!([record["case"], record["verdict"]])).collect()
}

#[track_caller]
fn assert_refused(folder: &Folder, line: &str, words: &[&str]) {
    let run = folder.run(line);
    assert!(run.status == 2 && words.iter().all(|it| run.stderr.contains(it)), "{run:?}");
}

#[test]
fn a_listing_gives_each_kernel_in_the_architecture_that_the_target_would_run() {
    let folder = Folder::new();
    let modules = [
        ("racy.ptx", "sm_80", "a"),
        ("kernel.ptx", "sm_90", "a"),
        ("racy.ptx", "sm_75", "b"),
        ("racy.ptx", "sm_999", "a"),
    ];
    listing(&folder, &modules);
    assert_eq!(verdicts(&folder, ""), json!([["kernel=a", "clean"], ["kernel=b", "findings"]]));
    assert_eq!(verdicts(&folder, " --kernel a --target sm_86"), json!([["", "findings"]]));
    assert_refused(&folder, "check dump.ptx --kernel c", &["did you mean"]);

    folder.edit("launch.toml", "\"kernel.ptx\"", "\"dump.ptx\"");
    folder.edit("launch.toml", "\"reverse\"", "\"b\"");
    assert_eq!(folder.run("check launch.toml").status, 1);
    assert_eq!(folder.run("barriers launch.toml --fix").status, 0);
}

#[test]
fn two_sources_may_each_have_a_kernel_of_one_name() {
    let folder = Folder::new();
    listing(&folder, &[("kernel.ptx", "sm_90", "reverse"), ("racy.ptx", "sm_90", "reverse")]);
    let both = json!([["kernel=reverse", "clean"], ["kernel=reverse", "findings"]]);
    assert_eq!(verdicts(&folder, ""), both);
    folder.edit("launch.toml", "\"kernel.ptx\"", "\"dump.ptx\"");
    assert_refused(&folder, "check launch.toml", &["2 modules", "a single object file"]);
}

#[test]
fn an_error_in_a_listing_has_its_line_and_machine_code_alone_has_a_way_out() {
    let folder = Folder::new();
    listing(&folder, &[("kernel.ptx", "sm_90", "a")]);
    folder.edit("dump.ptx", "ld.global", "ld.glbal");
    let place = format!("dump.ptx:{}:", folder.line_of("dump.ptx", "glbal"));
    assert_refused(&folder, "check dump.ptx", &[&place]);
    folder.write("dump.ptx", heading("elf", "sm_90"));
    assert_refused(&folder, "check dump.ptx", &["lists no PTX", "code=compute_90"]);
}

#[test]
fn a_final_nul_changes_nothing() {
    let folder = Folder::new();
    let (code, report) = (folder.read("racy.ptx"), folder.run("check racy.toml"));
    for ending in ["\0", "\0\n", "\0\0\0"] {
        folder.write("racy.ptx", format!("{code}{ending}"));
        assert_eq!(folder.run("check racy.toml"), report);
    }
}

#[test]
fn a_source_is_found_however_its_path_is_written() {
    for (written, file) in [
        (r"noyau_\303\251.cu", "noyau_é.cu"),
        (r#"a\"b\\c\td.cu"#, "a\"b\\c\td.cu"),
        (r"C:\\projects\\gpu\\main.cu", "main.cu"),
        (r"\\\\server\\share\\main.cu", "main.cu"),
        (r"src\\main.cu", "src/main.cu"),
    ] {
        let folder = Folder::new();
        std::fs::create_dir(folder.path("src")).unwrap();
        std::fs::rename(folder.path("kernel.cu"), folder.path(file)).unwrap();
        folder.edit("racy.ptx", "\"kernel.cu\"", &format!("\"{written}\""));
        assert_eq!(folder.json("check racy.toml").1["findings"][0]["accesses"][0]["file"], file);
        assert!(folder.run("check racy.toml").stdout.contains(QUOTED_LINE), "{written}");
    }
}

#[test]
fn nvcc_s_spelling_of_an_accented_source_is_shown_as_the_user_named_it() {
    let Some(_) = unless_lacking(warpsift::nvcc::locate().ok(), "nvcc") else { return };
    let folder = Folder::new();
    folder.write("é.cu", folder.read("kernel.cu"));
    assert_eq!(
        folder.json("check é.cu --block 64").1["findings"][0]["accesses"][0]["file"],
        "é.cu"
    );
}

#[test]
fn a_token_that_knows_an_accented_source_by_its_absolute_path_replays() {
    let Some(nvcc) = unless_lacking(warpsift::nvcc::locate().ok(), "nvcc") else { return };
    let folder = Folder::new();
    folder.write("é.cu", folder.read("kernel.cu"));
    // This is the PTX that 0.1.0 took its fingerprint of.
    let built = folder.shell(&format!("'{}' -ptx -O3 -lineinfo -arch=sm_90a é.cu", nvcc.display()));
    assert_eq!(built.status, 0, "{built:?}");
    let token = folder.json("check é.ptx --block 64").1["findings"][0]["replay"].clone();
    let replay = format!("replay é.cu {} --block", token.as_str().unwrap());
    assert!(folder.run(&format!("{replay} 64")).stdout.contains("é.cu: replayed"));
    assert_refused(&folder, &format!("{replay} 48"), &["another input"]);
}

fn sarif_place(folder: &Folder, line: &str) -> Value {
    let log: Value =
        serde_json::from_str(&folder.run(&format!("{line} --format sarif")).stdout).unwrap();
    log["runs"][0]["results"][0]["locations"][0]["physicalLocation"].clone()
}

#[test]
fn a_windows_path_that_is_not_found_still_serves_sarif_and_allow() {
    let folder = Folder::new();
    folder.edit("racy.ptx", "\"kernel.cu\"", r#""C:\\my gpu\\gone.cu""#);
    let place = sarif_place(&folder, "check racy.toml");
    assert_eq!(place["artifactLocation"]["uri"], "file:///C:/my%20gpu/gone.cu");
    assert_eq!(folder.run("check racy.toml --allow gone.cu:7").status, 0);
}

#[test]
fn columns_count_characters_in_every_format_and_through_shards() {
    let folder = Folder::new();
    folder.edit("kernel.cu", "    out[i]", "    /* é𝄞 */ out[i]");
    folder.write("racy.ptx", folder.read("racy.ptx").replace(".loc\t1 7 5", ".loc\t1 7 18"));
    assert!(folder.run("check racy.toml").stdout.contains("kernel.cu:7:14"));
    assert_eq!(folder.json("check racy.toml").1["findings"][0]["accesses"][1]["column"], 14);
    for index in [1, 2] {
        folder.run(&format!("check racy.toml --schedules 2 --shard {index}/2 -o {index}.json"));
    }
    for line in ["check racy.toml", "merge 1.json 2.json"] {
        assert_eq!(
            sarif_place(&folder, line)["region"],
            json!({"startLine": 7, "startColumn": 14})
        );
    }
}

#[cfg(unix)]
#[test]
fn patch_finds_the_files_of_a_repair_whatever_their_folder_is_called() {
    let has_patch = Folder::new().shell("command -v patch").status == 0;
    let Some(()) = unless_lacking(has_patch.then_some(()), "patch") else { return };
    for name in ["my kernels", "é", " a\tb\"c\\d"] {
        let folder = Folder::new();
        let run = folder.shell(&format!(
            "d='{name}'; mkdir \"$d\"; mv racy.* kernel.cu \"$d\"
             \"$0\" barriers \"$d/racy.toml\" --fix | patch -p0 --batch && \"$0\" check \"$d/racy.toml\""
        ));
        assert_eq!(run.status, 0, "{run:?}");
        assert!(folder.read(&format!("{name}/kernel.cu")).contains("\n    __syncthreads();\n"));
    }
}

#[test]
fn another_encoding_is_named_with_the_way_out() {
    let folder = Folder::new();
    let code = folder.read("kernel.ptx");
    for mark in ["\u{feff}", ""] {
        for bytes in [u16::to_le_bytes, u16::to_be_bytes] {
            let text = format!("{mark}{code}");
            for name in ["wide.ptx", "wide.cu"] {
                folder.write(name, Vec::from_iter(text.encode_utf16().flat_map(bytes)));
                assert_refused(&folder, &format!("check {name}"), &[name, "is UTF-16", "iconv"]);
            }
        }
    }
    folder.write("latin.toml", b"\n# gr\xf6\xdfe\n");
    assert_refused(&folder, "check latin.toml", &["not UTF-8", "latin.toml:2:5", "save"]);
}

#[test]
fn an_array_of_another_dtype_is_refused_with_the_way_to_save_it() {
    let folder = Folder::new();
    let array = warpsift::launch::npy::encode(warpsift::ir::Type::F64, &[0; 2048]);
    let code = array.windows(3).position(|it| it == b"<f8").unwrap();
    for dtype in [b"<c8", b"|V8"] {
        folder.write("in.npy", [&array[..code], dtype, &array[code + 3..]].concat());
        let words = [str::from_utf8(&dtype[1..]).unwrap(), "array.view("];
        assert_refused(&folder, "check kernel.ptx --arg in.npy", &words);
    }
}

#[test]
fn an_older_architecture_is_refused_with_a_target_that_runs_it() {
    let folder = Folder::new();
    folder.edit("racy.ptx", ".target sm_90", ".target sm_52");
    assert_refused(&folder, "check racy.ptx", &["`sm_52`", "`--target sm_70`"]);
    assert_eq!(folder.run("check racy.ptx --block 64 --target sm_70").status, 1);
}

#[test]
fn an_empty_model_is_refused_and_one_with_a_title_is_not() {
    let folder = Folder::new();
    folder.write("t.litmus", "PTX t {}\nP0@cta 0,gpu 0;\nst.weak x, 1;\nexists x == 1");
    folder.write("mine.cat", "\n");
    assert_refused(&folder, "litmus t.litmus --model mine.cat", &["mine.cat is empty"]);
    folder.write("mine.cat", "\"Anything goes\"\n");
    assert_eq!(folder.run("litmus t.litmus --model mine.cat").status, 0);
}

#[test]
fn ptx_runs_only_in_warps_of_32_lanes() {
    let folder = Folder::new();
    folder.write("wide.toml", "name = \"wide\"\nbase = \"sm_90\"\nwarp_width = 64\n");
    for flags in ["--set warp_width=16", "--set warp_width=64", "--target wide.toml"] {
        for input in ["launch.toml", "kernel.ptx"] {
            assert_refused(&folder, &format!("check {input} {flags}"), &["warps of 32 lanes"]);
        }
    }
    // This orders one warp, and the race is between two.
    folder.edit("kernel.ptx", "bar.sync \t0", "bar.warp.sync -1");
    assert_eq!(folder.json("check launch.toml --target gfx942").1["findings"][0]["kind"], "race");
}
