package s3

import (
	"cmp"
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/muster-hpc/muster/internal/aws/s3"
)

func (c *call) putOptions() (options s3.PutOptions, err error) {
	if options.Attributes, err = c.attributes(); err == nil {
		options.If, err = c.writeCondition()
	}
	return options, err
}

func (c *call) putObject() error {
	options, err := c.putOptions()
	if err != nil {
		return err
	}
	content, err := c.content()
	if err != nil {
		return err
	}
	object, err := c.store.Put(c.ctx(), c.bucket, c.key, content, options)
	if err != nil {
		return err
	}
	c.w.Header().Set("Etag", quoted(object.ETag))
	c.setVersion(versionHeader, object.VersionID)
	c.setObjectChecksum(object.Checksum)
	return nil
}

// source returns the object that a copy reads.
func (c *call) source() (s3.Ref, error) {
	escaped, versionID, _ := strings.Cut(c.header(copySource), "?versionId=")
	path, pathErr := url.PathUnescape(escaped)
	versionID, versionErr := url.QueryUnescape(versionID)
	bucket, key, _ := strings.Cut(strings.TrimPrefix(path, "/"), "/")
	ref := s3.Ref{Bucket: bucket, Key: key, VersionID: versionID}
	if pathErr != nil || versionErr != nil || bucket == "" || key == "" {
		return ref, invalidArgument("%s must be BUCKET/KEY, escaped as in a URL, and not %.200q", copySource, c.header(copySource))
	}
	return ref, nil
}

// openSource returns the source, and its content to close.
func (c *call) openSource() (s3.Ref, *s3.Object, io.ReadSeekCloser, error) {
	ref, err := c.source()
	if err != nil {
		return ref, nil, nil, err
	}
	source, content, err := c.store.Get(c.ctx(), ref)
	if err != nil {
		return ref, nil, nil, err
	}
	if unchanged, err := c.checkRead(copySource+"-", source); unchanged || err != nil {
		_ = content.Close() // nothing was read
		return ref, nil, nil, preconditionFailed(source)
	}
	c.setVersion("X-Amz-Copy-Source-Version-Id", source.VersionID)
	return ref, source, content, nil
}

// replaces reads a header that says whether a copy has the request's values or the source's.
func (c *call) replaces(header string) (bool, error) {
	value := cmp.Or(c.header(header), "COPY")
	if value != "COPY" && value != "REPLACE" {
		return false, invalidArgument("%s must be COPY or REPLACE, not %.40q", header, value)
	}
	return value == "REPLACE", nil
}

type copyResult struct {
	ETag, LastModified string
	Checksum           element
}

func (c *call) copyObject() error {
	options, optionsErr := c.putOptions()
	newMetadata, metadataErr := c.replaces("x-amz-metadata-directive")
	newTags, tagsErr := c.replaces("x-amz-tagging-directive")
	if err := cmp.Or(optionsErr, metadataErr, tagsErr); err != nil {
		return err
	}
	from, source, body, err := c.openSource()
	if err != nil {
		return err
	}
	defer body.Close()
	newAlgorithm := algorithm(c.header("X-Amz-Checksum-Algorithm"))
	if from == (s3.Ref{Bucket: c.bucket, Key: c.key}) && !newMetadata && !newTags && newAlgorithm == "" {
		return errorf(http.StatusBadRequest, "InvalidRequest", "the request copies %s onto itself and changes nothing; to change its metadata, use the directive REPLACE", from)
	}
	if !newMetadata {
		options.Metadata = source.Metadata
	}
	if !newTags {
		options.Tags = source.Tags
	}
	var object *s3.Object
	err = c.keepAlive(func() (err error) {
		content := s3.Content{Body: body, Size: source.Size, Algorithm: cmp.Or(newAlgorithm, source.Checksum.Algorithm)}
		object, err = c.store.Put(c.ctx(), c.bucket, c.key, content, options)
		return err
	})
	if err != nil {
		return err
	}
	c.setVersion(versionHeader, object.VersionID)
	return c.reply("CopyObjectResult", copyResult{quoted(object.ETag), timestamp(object.ModifiedAt), checksumElement(object.Checksum)})
}
