# make install, make uninstall, make deb and make bundle.

PREFIX ?= /usr/local
# Most shells leave the tilde in PREFIX=~/.local alone, and so would the quotes below.
override PREFIX := $(patsubst ~/%,$(HOME)/%,$(PREFIX))
BINDIR ?= $(PREFIX)/bin
DATADIR ?= $(PREFIX)/share
PLUGINDIR ?= $(PREFIX)/lib/pzfs/plugin
INSTALL ?= install

# pzfs looks for it by this path from its own folder.
HELPERDIR := $(BINDIR)/../libexec/pzfs
MANUAL := $(DATADIR)/man/man1/pzfs.1
COMPLETION := $(DATADIR)/bash-completion/completions/pzfs
DOCDIR := $(DATADIR)/doc/pzfs

.PHONY: install uninstall deb
install: all
	$(INSTALL) -D -m 755 $(O)/pzfs "$(DESTDIR)$(BINDIR)/pzfs"
	$(INSTALL) -D -m 755 -t "$(DESTDIR)$(HELPERDIR)" $(O)/pzfs-hdf5
	$(INSTALL) -D -m 644 -t "$(DESTDIR)$(PLUGINDIR)" $(PLUGINS)
	$(INSTALL) -D -m 644 docs/pzfs.1 "$(DESTDIR)$(MANUAL)"
	$(INSTALL) -D -m 644 cli/completion.bash "$(DESTDIR)$(COMPLETION)"
	for page in $(wildcard *.md) $$(find docs -name '*.md' -o -name '*.png' -o -name '*.svg'); do \
		$(INSTALL) -D -m 644 $$page "$(DESTDIR)$(DOCDIR)/$$page" || exit; done

uninstall:
	$(RM) "$(DESTDIR)$(BINDIR)/pzfs" "$(DESTDIR)$(MANUAL)" "$(DESTDIR)$(COMPLETION)"
	$(RM) $(foreach plugin,$(notdir $(PLUGINS)),"$(DESTDIR)$(PLUGINDIR)/$(plugin)")
	$(RM) -r "$(DESTDIR)$(DOCDIR)" "$(DESTDIR)$(HELPERDIR)"
	for folder in "$(DESTDIR)$(PREFIX)"/lib/pzfs/plugin "$(DESTDIR)$(PREFIX)"/lib/pzfs; do \
		[ ! -d "$$folder" ] || rmdir --ignore-fail-on-non-empty "$$folder"; done

# In the package the plugins go where Debian's libhdf5 looks, so h5py and h5dump need no set-up.
# dpkg-shlibdeps and dpkg-gencontrol expect to run beside a debian/ folder.
DEB_WORK := $(O)/deb
DEB_ROOT := debian/pzfs
SYSTEM_PLUGINDIR = $(or $(shell $(PKG_CONFIG) --variable=PluginDir hdf5),/usr/lib/pzfs/plugin)

deb: all
	@command -v dpkg-shlibdeps >/dev/null || { echo "make deb needs: apt-get install dpkg-dev" >&2; exit 1; }
	$(RM) -r $(DEB_WORK)
	umask 022 && $(MAKE) install DESTDIR=$(DEB_WORK)/$(DEB_ROOT) PREFIX=/usr PLUGINDIR=$(SYSTEM_PLUGINDIR)
	cp mk/debian-control $(DEB_WORK)/debian/control
	printf 'pzfs (%s) unstable; urgency=low\n\n  * Built by make deb.\n\n -- pzfs maintainers <>  %s\n' \
		$(VERSION) "$$(date -R)" >$(DEB_WORK)/debian/changelog
	cd $(DEB_WORK) && umask 022 && mkdir $(DEB_ROOT)/DEBIAN \
		&& programs="$$(find $(DEB_ROOT) -type f -executable -o -name '*.so')" \
		&& strip --strip-unneeded $$programs \
		&& gzip -9n $(DEB_ROOT)/usr/share/man/man1/pzfs.1 \
		&& dpkg-shlibdeps $$programs \
		&& dpkg-gencontrol -P$(DEB_ROOT) \
		&& dpkg-deb --root-owner-group -Zgzip --build $(DEB_ROOT) ..

# An archive that runs on any Linux with glibc 2.28.
# The CUDA kernels do not depend on the C compiler, so the usual build's are used.
.PHONY: bundle
bundle: $(if $(NVCC),$(FATBIN))
	@env -u MAKEFLAGS scripts/bundle $(O)/pzfs-$(VERSION)-linux-$$(uname -m).tar.gz \
		O=$(O)/bundle NVCC='$(NVCC)' FATBIN=$(FATBIN)
