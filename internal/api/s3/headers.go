package s3

import (
	"cmp"
	"encoding/base64"
	"encoding/xml"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/muster-hpc/muster/internal/aws/s3"
)

const (
	storageClass       = "STANDARD"
	checksumPrefix     = "x-amz-checksum-"
	metadataPrefix     = "x-amz-meta-"
	deleteMarkerHeader = "X-Amz-Delete-Marker"
	versionHeader      = "X-Amz-Version-Id"

	composite  = "COMPOSITE"
	fullObject = "FULL_OBJECT"
)

// body returns the request's body with its size and Content-MD5.
func (c *call) body() (s3.Content, error) {
	content := s3.Content{Body: c.Payload, Size: c.Payload.Size, MD5: c.header("Content-Md5")}
	if content.Size < 0 {
		return content, errorf(http.StatusLengthRequired, "MissingContentLength", "the request must give its body's size in Content-Length")
	}
	if raw, err := base64.StdEncoding.DecodeString(content.MD5); content.MD5 != "" && (err != nil || len(raw) != 16) {
		return content, errorf(http.StatusBadRequest, "InvalidDigest", "Content-MD5 must be 16 bytes in base 64, not %.60q", content.MD5)
	}
	return content, nil
}

// content is body with the checksum that is in a header, or that a trailer will bring.
func (c *call) content() (s3.Content, error) {
	content, err := c.body()
	if err != nil {
		return content, err
	}
	claimed, err := c.checksumHeader()
	if err != nil {
		return content, err
	}
	if trailer := strings.ToLower(c.header("X-Amz-Trailer")); trailer != "" {
		name, isChecksum := strings.CutPrefix(trailer, checksumPrefix)
		if !isChecksum || claimed.Algorithm != "" {
			return content, invalidArgument("x-amz-trailer must name the request's one checksum, and is %.80q", trailer)
		}
		content.Algorithm, content.Checksum = algorithm(name), func() string { return c.Payload.Trailer.Get(trailer) }
	} else if claimed.Algorithm != "" {
		content.Algorithm, content.Checksum = claimed.Algorithm, func() string { return claimed.Value }
	}
	content.Algorithm = cmp.Or(content.Algorithm, algorithm(c.header("X-Amz-Sdk-Checksum-Algorithm")), algorithm(c.header("X-Amz-Checksum-Algorithm")))
	return content, content.Algorithm.Check()
}

func algorithm(name string) s3.Algorithm { return s3.Algorithm(strings.ToUpper(name)) }

// checksumHeader returns the zero Checksum if the request has none.
func (c *call) checksumHeader() (found s3.Checksum, err error) {
	for header, values := range c.HTTP.Header {
		name, isChecksum := strings.CutPrefix(strings.ToLower(header), checksumPrefix)
		if !isChecksum || name == "type" || name == "algorithm" {
			continue
		}
		if found.Algorithm != "" || len(values) > 1 {
			return found, invalidArgument("the request has more than one %s header; send one", checksumPrefix)
		}
		found = s3.Checksum{Algorithm: algorithm(name), Value: values[0]}
	}
	return found, found.Algorithm.Check()
}

func checksumType(isComposite bool) string {
	if isComposite {
		return composite
	}
	return fullObject
}

func (c *call) setChecksum(sum s3.Checksum) {
	c.w.Header().Set(checksumPrefix+string(sum.Algorithm), sum.Value)
}

func (c *call) setObjectChecksum(sum s3.Checksum) {
	c.setChecksum(sum)
	c.w.Header().Set("X-Amz-Checksum-Type", checksumType(sum.Composite()))
}

func checksumElement(sum s3.Checksum) element {
	return element{xml.Name{Local: "Checksum" + string(sum.Algorithm)}, sum.Value}
}

// setVersion says nothing of a version that has no id of its own.
func (c *call) setVersion(header, id string) {
	if id != s3.NullVersion && id != "" {
		c.w.Header().Set(header, id)
	}
}

func quoted(etag string) string { return `"` + etag + `"` }

// standardHeaders returns the fields that are served as headers, by header.
func standardHeaders(m *s3.Metadata) map[string]*string {
	return map[string]*string{
		"content-type": &m.ContentType, "content-encoding": &m.ContentEncoding, "content-language": &m.ContentLanguage,
		"content-disposition": &m.ContentDisposition, "cache-control": &m.CacheControl, "expires": &m.Expires,
	}
}

func (c *call) attributes() (a s3.Attributes, err error) {
	for name, field := range standardHeaders(&a.Metadata) {
		*field = strings.Join(c.HTTP.Header.Values(name), ",")
	}
	// aws-chunked is how the body travelled, and not how the object is encoded.
	encodings := slices.DeleteFunc(strings.Split(a.Metadata.ContentEncoding, ","), func(e string) bool { return strings.TrimSpace(e) == "aws-chunked" })
	a.Metadata.ContentEncoding = strings.TrimSpace(strings.Join(encodings, ","))

	a.Metadata.User = map[string]string{}
	for header, values := range c.HTTP.Header {
		if name, isUsers := strings.CutPrefix(strings.ToLower(header), metadataPrefix); isUsers {
			a.Metadata.User[name] = strings.Join(values, ",")
		}
	}
	tags, err := url.ParseQuery(c.header("X-Amz-Tagging"))
	if err != nil {
		return a, invalidArgument("x-amz-tagging must be written as a URL's query is, such as a=1&b=2: %.200v", err)
	}
	var list []tag
	for key, values := range tags {
		for _, value := range values {
			list = append(list, tag{key, value})
		}
	}
	a.Tags, err = tagMap(list)
	return a, err
}

// writeCondition reads the headers of a conditional write.
func (c *call) writeCondition() (s3.Condition, error) {
	noneMatch := c.header("If-None-Match")
	if noneMatch != "" && noneMatch != "*" {
		return s3.Condition{}, unsupported("If-None-Match: %.60s in a write, and nor does S3; use *", noneMatch)
	}
	return s3.Condition{Absent: noneMatch == "*", ETag: c.header("If-Match")}, nil
}

// count reads a parameter that is a whole number.
func (c *call) count(name string, absent int) (int, error) {
	if !c.query.Has(name) {
		return absent, nil
	}
	n, err := strconv.ParseUint(c.query.Get(name), 10, 31)
	if err != nil {
		return 0, invalidArgument("%s must be a whole number, not %.40q", name, c.query.Get(name))
	}
	return int(n), nil
}

// ref returns the object that the request names.
func (c *call) ref() (s3.Ref, error) {
	ref := s3.Ref{Bucket: c.bucket, Key: c.key, VersionID: c.query.Get("versionId")}
	if c.query.Has("versionId") && ref.VersionID == "" {
		return ref, invalidArgument("versionId is empty; give one, or leave the parameter out")
	}
	return ref, nil
}
