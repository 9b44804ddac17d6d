//! No calls that a stand-in may forward make the server panic or hang.
//!
//! This plays the program. Its memory is two mappings that it has the server make, a pageable one
//! for arguments and results and a pinned one for data. It starts with one handle of each kind, and
//! draws arguments from small numbers, extreme ones, addresses and earlier results.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::os::unix::net::UnixStream;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, LazyLock, Mutex};
use std::time::Duration;

use arbitrary::Unstructured;
use clap::Parser;
use warpsift::Loader;
use warpsift::command::session::{Session, SessionFlags, SessionRunner};
use warpsift_cuda::stand_in::FUNCTIONS;
use warpsift_cuda::{Server, Settings, wire};

const KERNEL_FILE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/reverse/kernel.ptx");
const KERNEL: &str = include_str!("../../../examples/reverse/kernel.ptx");
const MOST_CALLS: usize = 32;
/// The words of the pageable mapping that calls can name.
const SLOTS: u64 = 64;
const PINNED_BYTES: u64 = 1 << 16;
/// Places in the pinned mapping, after the kernel's text.
const NAME_AT: u64 = 0x4000;
const REQUEST_AT: u64 = 0x5000;
const REPLY_AT: u64 = 0x8000;
/// After these a call may rightly wait for ever, since no thread here calls a host function or sets
/// a flag. Only then does a slow reply end the input.
const MAY_BLOCK: [&str; 5] = ["HostFunc", "HostNode", "AddNode", "AddCallback", "WaitValue"];
const PATIENCE: Duration = Duration::from_millis(50);
/// Sizes between these would be legal, and would only fill the fuzzer's memory.
const NUMBERS: [u64; 10] =
    [32, 64, 256, 1024, 4096, 1 << 40, 1 << 63, u64::MAX - 7, u64::MAX - 1, u64::MAX];
const EVENTS: [u64; 4] = [wire::NEXT_CALLBACK, wire::FAULT, wire::STEPPED, wire::REGISTRATIONS];
/// Python's, with `#` for a number and `%` for a small one.
const REQUESTS: [&str; 10] = [
    r#"{"describe":{}}"#,
    r#"{"start_afresh":{}}"#,
    r#"{"allocate":{"bytes":#,"callers":[]}}"#,
    r#"{"defer":{"number":#}}"#,
    r#"{"next_deferred":{}}"#,
    r#"{"load":{"file":"FILE","kernel":"reverse"}}"#,
    r#"{"read":{"views":[{"address":#,"width":#,"axes":[[#,#]],"values":#,"unwritten":#}],"is_deferred":false}}"#,
    r#"{"write":{"name":"add","callers":[],"reads":[{"address":#,"width":#,"axes":[],"values":#,"unwritten":0}],
        "writes":[{"address":#,"width":#,"axes":[[%,#],[%,#],[%,#]],"values":#,"unwritten":#}],"is_deferred":false}}"#,
    r#"{"launch":{"unit":%,"kernel":"reverse","grid":[%,1,1],"block":[64,1,1],"allocations":[
        {"name":"a","dtype":"u32","address":#,"bytes":#}],"arguments":[{"pointer":[%,%]},{"pointer":[0,0]}]}}"#,
    r#"{"unwritten":{"message":"read","at":["script.py",%]}}"#,
];

/// The process whose memory a stray address reaches. It ends when this one does.
#[expect(clippy::disallowed_methods, reason = "the server must be given this very process")]
static BYSTANDER: LazyLock<Child> =
    LazyLock::new(|| Command::new("cat").stdin(Stdio::piped()).spawn().expect("cat starts"));

#[derive(Parser)]
struct Flags {
    #[command(flatten)]
    session: SessionFlags,
}

static FLAGS: LazyLock<SessionFlags> = LazyLock::new(|| {
    Flags::parse_from(["fuzz", "--jobs=1", "--schedules=2", "--step-limit=500"]).session
});

struct Program {
    socket: UnixStream,
    /// The file behind the mappings, and each one's address and offset in it.
    file: Option<File>,
    mappings: Vec<(u64, u64)>,
    successes: usize,
}

/// Most functions are not modelled and end the run, which would leave few inputs a second call.
static MODELLED: LazyLock<Vec<u64>> = LazyLock::new(|| {
    let goes_on = |&function: &u64| with_server(|program| program.request(function, &[]).is_ok());
    (0..FUNCTIONS.len() as u64).filter(goes_on).collect()
});

/// Returns how many of the calls after the setup succeeded.
pub fn server_survives(bytes: &[u8]) -> usize {
    with_server(|program| {
        program.set_up().expect("the server answers a correct program");
        let mut bytes = Unstructured::new(bytes);
        for _ in 0..MOST_CALLS {
            if bytes.is_empty() || program.step(&mut bytes).is_err() {
                break;
            }
        }
        program.successes
    })
}

fn with_server<T>(work: impl FnOnce(&mut Program) -> T) -> T {
    let mut session = Session::new("fuzzed", &FLAGS, FLAGS.search.options()).expect("valid flags");
    // A grid of millions is legal, and is cut short.
    (session.kept, session.launch_time_limit) = (Some(Vec::new()), Some(PATIENCE));
    let runner =
        SessionRunner { loader: Loader::default(), session: Arc::new(Mutex::new(session)) };
    let mut settings = Settings::new("fuzzed", Arc::new(runner));
    (settings.devices, settings.leak_check) = (2, true);
    let (socket, served) = UnixStream::pair().expect("a pair of sockets");
    std::thread::scope(|scope| {
        scope.spawn(|| Server::new(&settings).serve(served));
        let mut program = Program { socket, file: None, mappings: Vec::new(), successes: 0 };
        program.connect().expect("the server takes a connection");
        work(&mut program)
    })
}

impl Program {
    fn slot(&self, index: u64) -> u64 {
        self.mappings[0].0 + 8 * (index % SLOTS)
    }

    fn pinned(&self) -> u64 {
        self.mappings[1].0
    }

    fn file(&self) -> &File {
        self.file.as_ref().expect("the first call maps it")
    }

    fn result(&self, slot: u64) -> u64 {
        let mut word = [0; 8];
        let offset = self.mappings[0].1 + 8 * (slot % SLOTS);
        self.file().read_exact_at(&mut word, offset).expect("it is within the mapping");
        u64::from_le_bytes(word)
    }

    fn write(&self, mapping: usize, offset: u64, bytes: &[u8]) -> io::Result<()> {
        self.file().write_all_at(bytes, self.mappings[mapping].1 + offset)
    }

    fn connect(&mut self) -> io::Result<()> {
        wire::send(&self.socket, [BYSTANDER.id().into(), 0])?;
        let _: wire::Greeting = wire::receive(&self.socket)?;
        // The server maps a page to hold the text.
        self.call("cudaGetErrorString", &[0])
    }

    fn set_up(&mut self) -> io::Result<()> {
        self.call("cudaMallocHost", &[self.slot(0), PINNED_BYTES])?;
        self.write(1, 0, KERNEL.as_bytes())?;
        self.write(1, NAME_AT, b"reverse")?;
        self.call("cudaMalloc", &[self.slot(1), 4096])?;
        self.call("cudaMalloc", &[self.slot(2), 4096])?;
        self.call("cudaStreamCreate", &[self.slot(3)])?;
        self.call("cudaEventCreate", &[self.slot(4)])?;
        self.call("cudaGraphCreate", &[self.slot(5), 0])?;
        self.call("cublasCreate_v2", &[self.slot(6)])?;
        self.call("cuModuleLoadData", &[self.slot(7), self.pinned()])?;
        self.call("cuModuleGetFunction", &[self.slot(8), self.result(7), self.pinned() + NAME_AT])?;
        // The kernel's list of arguments.
        self.write(0, 8 * 9, [self.slot(1), self.slot(2)].map(u64::to_le_bytes).as_flattened())?;
        assert_eq!(std::mem::take(&mut self.successes), 9, "a call of the setup was refused");
        Ok(())
    }

    fn number(&self, bytes: &mut Unstructured) -> u64 {
        let byte = u64::from(bytes.arbitrary::<u8>().unwrap_or(0));
        let rest = byte / 8;
        match byte % 8 {
            0 | 1 => rest % 4,
            2 => rest,
            3 => NUMBERS[rest as usize % NUMBERS.len()],
            4 => self.slot(rest),
            5 => self.result(rest % 16),
            6 => self.result(rest % 4).wrapping_add(rest / 4 * 512),
            _ => u64::from(bytes.arbitrary::<u8>().unwrap_or(0)) | (rest % 4) << 40,
        }
    }

    fn step(&mut self, bytes: &mut Unstructured) -> io::Result<()> {
        let [kind, low, high] = bytes.arbitrary::<[u8; 3]>().unwrap_or_default();
        let choice = usize::from(u16::from_le_bytes([low, high]));
        let count = if kind % 16 == 0 { wire::WORDS } else { usize::from(kind % 16).min(6) };
        let words = Vec::from_iter((0..count).map(|_| self.number(bytes)));
        match kind / 16 {
            0 | 1 => {
                let fields = Vec::from_iter(words.iter().flat_map(|word| word.to_le_bytes()));
                self.write(0, 8 * (choice as u64 % SLOTS), &fields)
            }
            2 => {
                let (kernel, stream) = (self.result(8), words[0]);
                self.call("cuLaunchKernel", &[kernel, 1, 1, 1, 64, 1, 1, 0, stream, self.slot(9)])
            }
            3 => {
                let fill = |sign: char| match sign {
                    '#' => self.number(bytes).to_string(),
                    '%' => (self.number(bytes) % 4).to_string(),
                    _ => sign.to_string(),
                };
                let text: String = REQUESTS[choice % REQUESTS.len()].chars().map(fill).collect();
                let text = text.replace("FILE", KERNEL_FILE);
                // Later calls may wait for Python to run that operator.
                if text.starts_with(r#"{"defer""#) {
                    self.socket.set_read_timeout(Some(PATIENCE))?;
                }
                self.write(1, REQUEST_AT, text.as_bytes())?;
                let [request, reply] = [REQUEST_AT, REPLY_AT].map(|it| self.pinned() + it);
                self.call("cudaWarpsiftAsk", &[request, text.len() as u64, words[0], reply, 4096])
            }
            4 if choice % 2 == 0 => self.request(EVENTS[choice / 2 % EVENTS.len()], &words),
            4 if choice % 8 == 1 => self.request((choice / 8 % FUNCTIONS.len()) as u64, &words),
            _ => self.request(MODELLED[choice % MODELLED.len()], &words),
        }
    }

    fn call(&mut self, name: &str, arguments: &[u64]) -> io::Result<()> {
        let function = FUNCTIONS.binary_search(&name).expect("the stand-in exports it");
        self.request(function as u64, arguments)
    }

    /// Sends a request, and obeys the server's orders until it returns.
    fn request(&mut self, function: u64, arguments: &[u64]) -> io::Result<()> {
        let mut request: wire::Request = [0; _];
        request[..3].copy_from_slice(&[function, 1, 13]);
        request[3..][..arguments.len()].copy_from_slice(arguments);
        let name = FUNCTIONS.get(function as usize).unwrap_or(&"");
        let may_block = [wire::NEXT_CALLBACK, wire::REGISTRATIONS].contains(&function);
        if may_block || MAY_BLOCK.iter().any(|part| name.contains(part)) {
            self.socket.set_read_timeout(Some(PATIENCE))?;
        }
        wire::send(&self.socket, request)?;
        loop {
            let order: wire::Order = wire::receive(&self.socket)?;
            let answer = match order {
                [wire::RETURN, value, ..] => {
                    self.successes += usize::from(value == 0);
                    return Ok(());
                }
                [wire::MAP, address, _, descriptor, offset] => {
                    #[expect(clippy::disallowed_methods, reason = "it is memory, and no file")]
                    if self.file.is_none() {
                        let path = format!("/proc/self/fd/{descriptor}");
                        self.file = Some(File::options().read(true).write(true).open(path)?);
                    }
                    self.mappings.push((address, offset));
                    address
                }
                [wire::FIND | wire::PRINT, length, ..] => {
                    io::copy(&mut (&self.socket).take(length), &mut io::sink())?
                }
                // An empty text.
                [wire::BACKTRACE, ..] => self.mappings[0].0 + 4095,
                _ => 0,
            };
            wire::send(&self.socket, [answer])?;
        }
    }
}
