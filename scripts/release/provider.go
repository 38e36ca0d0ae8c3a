package main

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"os"
	"path"
	"path/filepath"
)

const manifest = `{"version": 1, "metadata": {"protocol_versions": ["6.0"]}}` + "\n"

func (r release) providerFile(suffix string) string {
	return provider + "_" + r.ProviderVersion + "_" + suffix
}

// writeRegistryFiles leaves only the signature to add.
func (r release) writeRegistryFiles() error {
	if err := write(r.providerFile("manifest.json"), []byte(manifest)); err != nil {
		return err
	}
	return writeChecksums(r.providerFile("SHA256SUMS"), r.providerFile("*.zip"), r.providerFile("manifest.json"))
}

// writeMirror packs the zips as a filesystem mirror. Terraform and OpenTofu each look under their own
// registry's name, so each zip is there twice, the second time as a hard link.
func (r release) writeMirror() error {
	var packed bytes.Buffer
	// The zips are compressed already.
	compressor, err := gzip.NewWriterLevel(&packed, gzip.NoCompression)
	if err != nil {
		return err
	}
	archive := tar.NewWriter(compressor)
	for _, zip := range matching(r.providerFile("*.zip")) {
		data, err := os.ReadFile(zip)
		if err != nil {
			return err
		}
		name := path.Join("kubetoken", "kubetoken", filepath.Base(zip))
		file := tar.Header{Name: "registry.terraform.io/" + name, Size: int64(len(data)), Mode: 0o644, ModTime: r.Time}
		link := tar.Header{
			Name: "registry.opentofu.org/" + name, Typeflag: tar.TypeLink, Linkname: file.Name, Mode: 0o644,
			ModTime: r.Time,
		}
		if err := archive.WriteHeader(&file); err != nil {
			return err
		}
		if _, err := archive.Write(data); err != nil {
			return err
		}
		if err := archive.WriteHeader(&link); err != nil {
			return err
		}
	}
	return errors.Join(archive.Close(), compressor.Close(), write(r.providerFile("mirror.tar.gz"), packed.Bytes()))
}
