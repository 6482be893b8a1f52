//! What Landlock leaves open: changing a file's mode, owner or times and, on most kernels, connecting to a unix
//! socket. The kernel holds each such call until the reaper has looked at its path.
//!
//! The caller's memory could change between the look and the call, so this stops programs that behave as they
//! normally do, and not one that was written to get past it.

#![allow(unsafe_code, reason = "no safe crate has seccomp's user notifications without a C library")]

use std::{
    ffi::OsStr,
    fs::File,
    io, mem,
    os::{
        fd::{AsRawFd, FromRawFd, OwnedFd},
        unix::{ffi::OsStrExt, fs::FileExt},
    },
    path::{Path, PathBuf},
};

use nix::libc::{self, c_long, seccomp_notif, seccomp_notif_resp, sock_filter};

use super::Sandbox;

/// `AUDIT_ARCH_*`. A call in another architecture's numbering is refused.
const ARCHITECTURE: u32 = match std::env::consts::ARCH.as_bytes() {
    b"aarch64" => 0xc000_00b7,
    b"riscv64" => 0xc000_00f3,
    _ => 0xc000_003e,
};
const FCHMODAT2: c_long = 452;
/// The sizes of a netlink, an IPv4 and an IPv6 address.
const NETWORK_ADDRESS_BYTES: [u64; 3] = [12, 16, 28];

/// How a call names what it acts on.
#[derive(Clone, Copy)]
enum Target {
    Socket,
    Descriptor,
    Path,
    /// A path, but not what it links to.
    Link,
    /// A folder's descriptor and a path, with the position of its flags if it has any.
    At(Option<usize>),
}

const CALLS: &[(c_long, Target)] = &[
    (libc::SYS_connect, Target::Socket),
    (libc::SYS_truncate, Target::Path),
    (libc::SYS_fchmod, Target::Descriptor),
    (libc::SYS_fchmodat, Target::At(None)),
    (FCHMODAT2, Target::At(Some(3))),
    (libc::SYS_fchown, Target::Descriptor),
    (libc::SYS_fchownat, Target::At(Some(4))),
    (libc::SYS_utimensat, Target::At(Some(3))),
    (libc::SYS_setxattr, Target::Path),
    (libc::SYS_lsetxattr, Target::Link),
    (libc::SYS_fsetxattr, Target::Descriptor),
    (libc::SYS_removexattr, Target::Path),
    (libc::SYS_lremovexattr, Target::Link),
    (libc::SYS_fremovexattr, Target::Descriptor),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_chmod, Target::Path),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_chown, Target::Path),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_lchown, Target::Link),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_utime, Target::Path),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_utimes, Target::Path),
];

/// Filters this thread's calls, and returns the descriptor on which they are announced.
pub fn install() -> io::Result<OwnedFd> {
    let step = |code: u32, k: u32, jt: u8, jf: u8| sock_filter { code: code as u16, jt, jf, k };
    let load = |offset: usize| step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, offset as u32, 0, 0);
    let give = |action: u32| step(libc::BPF_RET, action, 0, 0);
    let (equals, unknown) = (libc::BPF_JMP | libc::BPF_JEQ, libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32);
    let mut steps: Vec<sock_filter> = vec![
        load(mem::offset_of!(libc::seccomp_data, arch)),
        step(equals, ARCHITECTURE, 1, 0),
        give(unknown),
        load(mem::offset_of!(libc::seccomp_data, nr)),
    ];
    // Through io_uring, no call would be seen. Its users fall back on the plain ones.
    let held = CALLS.iter().map(|(number, _)| (*number, libc::SECCOMP_RET_USER_NOTIF));
    for (number, action) in held.chain([(libc::SYS_io_uring_setup, unknown)]) {
        steps.extend([step(equals, number as u32, 0, 1), give(action)]);
    }
    steps.push(give(libc::SECCOMP_RET_ALLOW));

    let program = libc::sock_fprog { len: steps.len() as u16, filter: steps.as_mut_ptr() };
    let flags = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;
    // SAFETY: `program` points into `steps`, which outlives the call.
    match unsafe {
        libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &raw const program)
    } {
        ..0 => Err(io::Error::last_os_error()),
        // SAFETY: the kernel has just opened it, and nothing else has it.
        listener => Ok(unsafe { OwnedFd::from_raw_fd(listener as i32) }),
    }
}

/// Returns when no filtered process is left.
pub fn supervise(listener: &OwnedFd, sandbox: &Sandbox) {
    let fd = listener.as_raw_fd();
    loop {
        let mut waiting = libc::pollfd { fd, events: libc::POLLIN, revents: 0 };
        // SAFETY: it is one `pollfd`, as the count says.
        if unsafe { libc::poll(&raw mut waiting, 1, -1) } < 0 {
            continue;
        }
        if waiting.revents & libc::POLLIN == 0 {
            return;
        }
        // SAFETY: it is plain numbers, and the kernel wants them zero.
        let mut call: seccomp_notif = unsafe { mem::zeroed() };
        // SAFETY: each request is given the structure that it is defined for. One fails if the caller has died.
        unsafe {
            if libc::ioctl(fd, libc::SECCOMP_IOCTL_NOTIF_RECV, &raw mut call) == 0 {
                let (error, flags) = match is_allowed(&call, sandbox) {
                    true => (0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32),
                    false => (-libc::EACCES, 0),
                };
                let answer = seccomp_notif_resp { id: call.id, val: 0, error, flags };
                libc::ioctl(fd, libc::SECCOMP_IOCTL_NOTIF_SEND, &raw const answer);
            }
        }
    }
}

/// A call on something that does not exist is let through, to fail as it would.
fn is_allowed(call: &seccomp_notif, sandbox: &Sandbox) -> bool {
    let (caller, arguments) = (Caller(format!("/proc/{}", call.pid).into()), call.data.args);
    let Some((_, target)) = CALLS.iter().find(|(number, _)| *number == c_long::from(call.data.nr)) else {
        return false;
    };
    let named = |folder: i32, address: u64, follows: bool| match address {
        0 => caller.resolve(folder, b"", true),
        _ => caller.resolve(folder, &caller.read(address, libc::PATH_MAX as u64)?, follows),
    };
    let path = match *target {
        Target::Socket => return may_connect(&caller, arguments[1], arguments[2], sandbox),
        Target::Descriptor => named(arguments[0] as i32, 0, true),
        Target::Path => named(libc::AT_FDCWD, arguments[0], true),
        Target::Link => named(libc::AT_FDCWD, arguments[0], false),
        Target::At(flags) => {
            let follows = flags.is_none_or(|at| arguments[at] as i32 & libc::AT_SYMLINK_NOFOLLOW == 0);
            named(arguments[0] as i32, arguments[1], follows)
        }
    };
    path.is_none_or(|path| sandbox.may_write(&path))
}

fn may_connect(caller: &Caller, address: u64, length: u64, sandbox: &Sandbox) -> bool {
    // A process can keep its memory from being read.
    let Some(address) = caller.read(address, length.min(size_of::<libc::sockaddr_un>() as u64)) else {
        return NETWORK_ADDRESS_BYTES.contains(&length);
    };
    match address.strip_prefix(&(libc::AF_UNIX as u16).to_ne_bytes()) {
        None => true,
        // X11 and D-Bus give their abstract sockets names like paths.
        Some([0, name @ ..]) => !name.starts_with(b"/"),
        Some(path) => caller.resolve(libc::AT_FDCWD, path, true).is_none_or(|socket| {
            sandbox.may_write(&socket) || sandbox.sockets.iter().any(|place| socket.starts_with(place))
        }),
    }
}

/// Its folder in `/proc`.
struct Caller(PathBuf);

impl Caller {
    fn read(&self, address: u64, most: u64) -> Option<Vec<u8>> {
        let mut bytes: Vec<u8> = vec![0; most as usize];
        let length = File::open(self.0.join("mem")).ok()?.read_at(&mut bytes, address).ok()?;
        bytes.truncate(length);
        Some(bytes)
    }

    /// `text` ends at its first zero.
    fn resolve(&self, folder: i32, text: &[u8], follows: bool) -> Option<PathBuf> {
        let path = Path::new(OsStr::from_bytes(text.split(|byte| *byte == 0).next()?));
        let start =
            self.0.join(if folder == libc::AT_FDCWD { "cwd".to_owned() } else { format!("fd/{folder}") });
        let whole = match path.strip_prefix("/proc/self") {
            Ok(own) => self.0.join(own),
            Err(_) if path.as_os_str().is_empty() => start,
            Err(_) => start.join(path),
        };
        match whole.parent().zip(path.file_name()).filter(|_| !follows) {
            Some((parent, name)) => Some(parent.canonicalize().ok()?.join(name)),
            None => whole.canonicalize().ok(),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::{
        os::unix::net::{UnixListener, UnixStream},
        sync::mpsc,
        thread,
    };

    use super::*;

    /// A kernel whose Landlock covers sockets would hide a fault here from every other test.
    #[test]
    fn it_alone_keeps_a_thread_from_sockets_that_are_not_its_own() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        std::fs::create_dir(root.join("own")).unwrap();
        let _listeners =
            ["own/test", "gateway", "agent"].map(|name| UnixListener::bind(root.join(name)).unwrap());
        std::os::unix::fs::symlink(root.join("agent"), root.join("own/link")).unwrap();
        let sandbox = Sandbox {
            writable: vec![root.join("own")],
            sockets: vec![root.join("gateway")],
            ..Sandbox::default()
        };

        let (send, listener) = mpsc::channel();
        let confined = thread::spawn(move || {
            nix::sys::prctl::set_no_new_privs().unwrap();
            send.send(install().unwrap()).unwrap();
            ["own/test", "gateway", "agent", "own/link"]
                .map(|name| UnixStream::connect(root.join(name)).is_ok())
        });
        supervise(&listener.recv().unwrap(), &sandbox);
        assert_eq!(confined.join().unwrap(), [true, true, false, false]);
    }
}
