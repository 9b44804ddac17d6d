//! The ways in which a call can fail.

use std::io;

use warpsift_ir::InputError;

pub type Answer<T = ()> = Result<T, Failure>;

#[derive(Debug)]
pub enum Failure {
    /// The call returns this code, for this reason, and the program goes on. The reason is empty
    /// where the code is an answer that programs ask for.
    Refused(Code, String),
    /// The call names memory that is not there: a finding, and an invalid value.
    OutOfBounds(String),
    /// A kernel has failed, which has been reported. Its GPU is of no more use.
    Faulted(Code),
    /// The call waits for a host function, or for a kernel that waits for something yet to come. It
    /// has changed nothing, and is to be made again once the host has done more.
    Blocked,
    /// The program cannot be simulated any further.
    Unsupported(InputError),
    /// The report already says why the program must stop.
    Ended,
    /// The program has exited during this call. What it had launched is still to be checked.
    Gone,
}

/// Why a call fails. The numbers are those that the vendors' runtimes and drivers have in common.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Code {
    InvalidValue = 1,
    MemoryAllocation = 2,
    NotInitialised = 3,
    InvalidConfiguration = 9,
    InvalidPitchValue = 12,
    InvalidSymbol = 13,
    InvalidMemcpyDirection = 21,
    InvalidDeviceFunction = 98,
    InvalidDevice = 101,
    InvalidImage = 200,
    InvalidContext = 201,
    PeerAccessUnsupported = 217,
    FileNotFound = 301,
    InvalidResourceHandle = 400,
    IllegalState = 401,
    NotFound = 500,
    NotReady = 600,
    PeerAccessAlreadyEnabled = 704,
    PeerAccessNotEnabled = 705,
    Assert = 710,
    HostMemoryAlreadyRegistered = 712,
    HostMemoryNotRegistered = 713,
    MisalignedAddress = 716,
    LaunchFailure = 719,
    CooperativeLaunchTooLarge = 720,
    NotPermitted = 800,
    NotSupported = 801,
    CaptureUnsupported = 900,
    CaptureInvalidated = 901,
    CaptureMerge = 902,
    CaptureUnmatched = 903,
    CaptureUnjoined = 904,
    CaptureIsolation = 905,
    CaptureImplicit = 906,
    CapturedEvent = 907,
    GraphUpdateFailure = 910,
    InvalidClusterSize = 912,
}

impl Code {
    pub fn because(self, reason: impl Into<String>) -> Failure {
        Failure::Refused(self, reason.into())
    }

    /// Fails with this code unless the rule is kept.
    pub fn unless(self, is_kept: bool, rule: &str) -> Answer {
        if is_kept { Ok(()) } else { Err(self.because(rule)) }
    }

    /// For a handle that names nothing.
    pub fn no_such(self, what: &str) -> Failure {
        self.because(format!("the {what} was never created, or was destroyed"))
    }
}

pub fn not_modelled(what: &str) -> Failure {
    InputError::new(format!("the program uses {what}, which is not modelled")).into()
}

impl From<InputError> for Failure {
    fn from(error: InputError) -> Self {
        Failure::Unsupported(error)
    }
}

impl From<io::Error> for Failure {
    fn from(_: io::Error) -> Self {
        Failure::Gone
    }
}
