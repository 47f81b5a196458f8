package s3

import (
	"cmp"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/api/wire"
	"github.com/muster-hpc/muster/internal/aws/s3"
)

// getObject also serves HeadObject.
func (c *call) getObject() error {
	ref, err := c.ref()
	if err != nil {
		return err
	}
	object, content, err := c.store.Get(c.ctx(), ref)
	if err != nil {
		return err
	}
	defer content.Close()

	header := c.w.Header()
	header.Set("Etag", quoted(object.ETag))
	header.Set("Last-Modified", object.ModifiedAt.Format(http.TimeFormat))
	c.setVersion(versionHeader, object.VersionID)
	if unchanged, err := c.checkRead("", object); err != nil {
		return err
	} else if unchanged {
		c.w.WriteHeader(http.StatusNotModified)
		return nil
	}
	part, partial := c.requestedRange(object)
	if partial && part.length <= 0 {
		header.Set("Content-Range", "bytes */"+strconv.FormatInt(object.Size, 10))
		return errorf(http.StatusRequestedRangeNotSatisfiable, "InvalidRange", "the range %.60q is outside the %d bytes of %s", c.header("Range"), object.Size, ref)
	}
	if _, err := content.Seek(part.start, io.SeekStart); err != nil {
		return err
	}
	c.describe(object)
	header.Set("Content-Length", strconv.FormatInt(part.length, 10))
	if part.length == object.Size && strings.EqualFold(c.header("X-Amz-Checksum-Mode"), "ENABLED") {
		c.setObjectChecksum(object.Checksum)
	}
	if partial {
		header.Set("Content-Range", part.of(object.Size))
		c.w.WriteHeader(http.StatusPartialContent)
	}
	if c.HTTP.Method == http.MethodGet {
		c.stream(content, part.length)
	}
	return nil
}

func (c *call) describe(object *s3.Object) {
	header, metadata := c.w.Header(), object.Metadata
	header.Set("Accept-Ranges", "bytes")
	metadata.ContentType = cmp.Or(metadata.ContentType, "binary/octet-stream")
	for name, field := range standardHeaders(&metadata) {
		if value := cmp.Or(c.query.Get("response-"+name), *field); value != "" {
			header.Set(name, value)
		}
	}
	for name, value := range metadata.User {
		header[metadataPrefix+name] = []string{value} // botocore keeps the case that it is sent
	}
	if len(object.Tags) > 0 {
		header.Set("X-Amz-Tagging-Count", strconv.Itoa(len(object.Tags)))
	}
}

// stream gives up on a client that stops reading. A reply that is cut short
// has less than its Content-Length, which is how the client learns of it.
func (c *call) stream(content io.Reader, length int64) {
	const step = 256 << 10
	for control := http.NewResponseController(c.w); length > 0; length -= step {
		_ = control.SetWriteDeadline(time.Now().Add(wire.StallTimeout)) // if it fails, so does the write
		if _, err := io.CopyN(c.w, content, min(length, step)); err != nil {
			c.log.Debug("download ended early", "request", c.ID, "error", err)
			return
		}
	}
}

// checkRead weighs the conditional headers with a prefix, in the order of RFC 9110.
func (c *call) checkRead(prefix string, object *s3.Object) (unchanged bool, err error) {
	// same reports whether the client has the object, by the first of two headers that it sent.
	same := func(byETag, byTime string) (sent, same bool) {
		if list := c.header(prefix + byETag); list != "" {
			for etag := range strings.SplitSeq(list, ",") {
				etag = strings.TrimSpace(etag)
				same = same || etag == "*" || object.HasETag(etag)
			}
			return true, same
		}
		at, err := http.ParseTime(c.header(prefix + byTime))
		return err == nil, !object.ModifiedAt.After(at)
	}
	if sent, same := same("If-Match", "If-Unmodified-Since"); sent && !same {
		return false, preconditionFailed(object)
	}
	sent, unchanged := same("If-None-Match", "If-Modified-Since")
	return sent && unchanged, nil
}

func preconditionFailed(object *s3.Object) error {
	return errorf(http.StatusPreconditionFailed, "PreconditionFailed", "%s has the ETag %s and was last modified at %s, so the request's condition does not hold",
		s3.Ref{Bucket: object.Bucket, Key: object.Key}, object.ETag, timestamp(object.ModifiedAt))
}

// span is a part of an object. One that lies outside it has no positive length.
type span struct{ start, length int64 }

func (s span) of(size int64) string {
	return "bytes " + strconv.FormatInt(s.start, 10) + "-" + strconv.FormatInt(s.start+s.length-1, 10) + "/" + strconv.FormatInt(size, 10)
}

// requestedRange gives the whole object for a Range that is not one range of
// bytes, as HTTP allows and S3 does.
func (c *call) requestedRange(object *s3.Object) (part span, partial bool) {
	ifRange := c.header("If-Range")
	fresh := ifRange == "" || object.HasETag(ifRange) || ifRange == object.ModifiedAt.Format(http.TimeFormat)
	if part, ok := parseRange(c.header("Range"), object.Size); ok && fresh {
		return part, true
	}
	return span{0, object.Size}, false
}

func parseRange(header string, size int64) (span, bool) {
	spec, inBytes := strings.CutPrefix(header, "bytes=")
	from, to, isRange := strings.Cut(spec, "-")
	first, firstErr := strconv.ParseUint(from, 10, 63)
	last, lastErr := strconv.ParseUint(to, 10, 63)
	switch start, end := int64(first), int64(last); {
	case !inBytes || !isRange:
	case from == "" && lastErr == nil:
		return span{max(0, size-end), min(size, end)}, true
	case firstErr == nil && to == "":
		return span{start, size - start}, true
	case firstErr == nil && lastErr == nil && start <= end:
		return span{start, min(end, size-1) + 1 - start}, true
	}
	return span{}, false
}
