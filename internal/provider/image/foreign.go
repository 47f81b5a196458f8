package image

import (
	"archive/tar"
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/muster-hpc/muster/internal/lib/idmap"
)

const capabilityRecord = "SCHILY.xattr.security.capability"

// unpackForeign is unpack for a layer that Muster did not make.
func unpackForeign(ctx context.Context, layer io.Reader, dir string, left *budget) error {
	reader, writer := io.Pipe()
	filtered := make(chan error)
	go func() {
		err := filterLayer(ctx, layer, writer, left)
		_ = writer.CloseWithError(err)
		filtered <- err
	}()
	err := unpack(reader, dir)
	_ = reader.Close()
	if filterErr := <-filtered; filterErr != nil && !errors.Is(filterErr, io.ErrClosedPipe) {
		return filterErr
	}
	return err
}

// filterLayer copies a layer within a budget, and leaves out every extended
// attribute but capabilities. The host's root unpacks it, so the attributes of
// overlayfs and of the host's security modules would otherwise be believed.
func filterLayer(ctx context.Context, from io.Reader, to io.Writer, left *budget) error {
	buffered := bufio.NewWriterSize(to, tarBufferBytes)
	in, out := tar.NewReader(bufio.NewReaderSize(from, tarBufferBytes)), tar.NewWriter(buffered)
	buffer := make([]byte, tarBufferBytes)
	for ctx.Err() == nil {
		header, err := in.Next()
		if errors.Is(err, io.EOF) {
			return errors.Join(out.Close(), buffered.Flush())
		}
		if err != nil {
			return fmt.Errorf("it is not a whole tar archive (%w); name a container image", err)
		}
		if err := left.spend(max(header.Size, 0)); err != nil {
			return err
		}
		if header.Typeflag == tar.TypeXGlobalHeader {
			continue
		}
		if min(header.Uid, header.Gid) < 0 || max(header.Uid, header.Gid) >= idmap.Available() {
			return fmt.Errorf("%.200q belongs to %d:%d, and a node's ids end at %d; change its owner in the image", header.Name, header.Uid, header.Gid, idmap.Available()-1)
		}
		if err := out.WriteHeader(plainHeader(header)); err != nil {
			return fmt.Errorf("%.200q: %w", header.Name, err)
		}
		if _, err := io.CopyBuffer(out, in, buffer); err != nil {
			return fmt.Errorf("%.200q: %w", header.Name, err)
		}
	}
	return ctx.Err()
}

func plainHeader(h *tar.Header) *tar.Header {
	plain := &tar.Header{
		Format: tar.FormatPAX, Typeflag: h.Typeflag, Name: h.Name, Linkname: h.Linkname,
		Size: h.Size, Mode: h.Mode & 0o7777, Uid: h.Uid, Gid: h.Gid, ModTime: h.ModTime,
	}
	if plain.Typeflag == tar.TypeGNUSparse { // the reader fills the holes
		plain.Typeflag = tar.TypeReg
	}
	if value, found := h.PAXRecords[capabilityRecord]; found {
		plain.PAXRecords = map[string]string{capabilityRecord: value}
	}
	return plain
}
