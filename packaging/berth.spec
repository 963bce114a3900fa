%bcond_without kube
%bcond_without slurm

Name:           berth
Version:        0.2.0
Release:        1%{?dist}
Summary:        Topology-aware resource allocator
License:        Apache-2.0
Source0:        berth-%{version}.tar.gz

BuildRequires:  gcc
BuildRequires:  meson >= 0.61
BuildRequires:  python3
BuildRequires:  systemd-rpm-macros
BuildRequires:  pkgconfig(expat) >= 2.2
BuildRequires:  pkgconfig(hwloc) >= 2.4
BuildRequires:  pkgconfig(jansson) >= 2.11
BuildRequires:  pkgconfig(libsystemd)
BuildRequires:  pkgconfig(sqlite3) >= 3.31
BuildRequires:  pkgconfig(yaml-0.1)
%if %{with kube}
BuildRequires:  protobuf-c-compiler
BuildRequires:  pkgconfig(gnutls)
BuildRequires:  pkgconfig(libcurl) >= 7.80
BuildRequires:  pkgconfig(libmicrohttpd) >= 0.9.71
BuildRequires:  pkgconfig(libnghttp2) >= 1.40
BuildRequires:  pkgconfig(libprotobuf-c)
%endif
%if %{with slurm}
BuildRequires:  slurm-devel
%endif

%description
berth gives each job on a Linux host its own cores, NUMA memory, huge pages
and devices, with a separate affinity policy for each resource. It needs no
daemon and no root. Installing the package turns on berthd, the service that
locks each job in a cgroup.

%package libs
Summary:        The C library of the berth resource allocator

%description libs
The shared library, for programs that place and bind jobs.

%package devel
Summary:        Development files of the berth resource allocator
Requires:       %{name}-libs%{?_isa} = %{version}-%{release}

%description devel
The header and the pkg-config file, for building programs that use libberth.

%if %{with kube}
%package kube
Summary:        Kubernetes agent and extender of the berth resource allocator
Recommends:     %{name}%{?_isa} = %{version}-%{release}

%description kube
Places pods: as an NRI plugin on each host, and as an extender of
kube-scheduler.
%endif

%if %{with slurm}
%package slurm
Summary:        Slurm plugins of the berth resource allocator
Requires:       %{name}%{?_isa} = %{version}-%{release}
# Slurm loads only plugins that were built with the headers of its own release.
Requires:       slurm = %(rpm -q --qf '%%{version}' slurm-devel | grep '^[0-9]' || echo 0)

%description slurm
The SPANK and job_submit plugins, for the release of Slurm that they were built
with. Slurm loads them once its configuration names them.
%endif

%prep
%autosetup

%build
%meson -Dmanual=enabled -Dunitdir=%{_unitdir} \
    -Dkube=%{?with_kube:enabled}%{!?with_kube:disabled} \
    -Dslurm=%{?with_slurm:enabled}%{!?with_slurm:disabled}
%meson_build

%install
%meson_install
mkdir -p %{buildroot}%{_presetdir}
printf 'enable berthd.%%s\n' socket service >%{buildroot}%{_presetdir}/80-berth.preset

%post
%systemd_post berthd.socket berthd.service
if [ $1 = 1 ] && [ -d /run/systemd/system ] && systemctl -q is-enabled berthd.socket; then
    systemctl daemon-reload && systemctl start berthd.socket berthd.service || :
fi

%preun
%systemd_preun berthd.socket berthd.service

%postun
%systemd_postun_with_restart berthd.service

%files
%license LICENSE
%{_bindir}/berth
%{_sbindir}/berthd
%{_unitdir}/berthd.service
%{_unitdir}/berthd.socket
%{_userunitdir}/berth-queue.service
%{_presetdir}/80-berth.preset
%{_datadir}/berth/
%{_datadir}/bash-completion/completions/berth
%{_datadir}/bash-completion/completions/berthd
%{_datadir}/zsh/site-functions/_berth
%{_datadir}/zsh/site-functions/_berthd
%{_docdir}/berth/
%{_mandir}/man1/berth.1*
%{_mandir}/man5/berth-*.5*
%{_mandir}/man8/berthd.8*

%files libs
%license LICENSE
%{_libdir}/libberth.so.0{,.*}

%files devel
%{_includedir}/berth/
%{_libdir}/libberth.so
%{_libdir}/pkgconfig/berth.pc
%{_mandir}/man3/libberth.3*

%if %{with kube}
%files kube
%license LICENSE
%doc deploy/kubernetes
%{_bindir}/berth-gate
%{_bindir}/berth-kube
%{_datadir}/bash-completion/completions/berth-kube
%{_datadir}/zsh/site-functions/_berth-kube
%{_mandir}/man8/berth-gate.8*
%{_mandir}/man8/berth-kube.8*
%endif

%if %{with slurm}
%files slurm
%{_libdir}/berth/
%{_mandir}/man8/berth-slurm.8*
%endif

%changelog
* Wed Dec 30 2026 berth maintainers <maintainers@berth.invalid> - 0.2.0-1
- Add a typed API to the library. CHANGELOG.md has the upgrade steps.

* Sat Dec 26 2026 berth maintainers <maintainers@berth.invalid> - 0.1.0-1
- First release.
