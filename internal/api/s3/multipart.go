package s3

import (
	"cmp"
	"io"
	"net/url"
	"strconv"
	"strings"

	"github.com/muster-hpc/muster/internal/aws/s3"
)

func (c *call) upload() s3.UploadRef {
	return s3.UploadRef{Bucket: c.bucket, Key: c.key, ID: c.query.Get("uploadId")}
}

type uploadName struct {
	Bucket, Key string
	ID          string `xml:"UploadId"`
}

func (c *call) createUpload() error {
	attributes, err := c.attributes()
	if err != nil {
		return err
	}
	options := s3.UploadOptions{Attributes: attributes, Algorithm: algorithm(c.header("X-Amz-Checksum-Algorithm"))}
	switch typ := c.header("X-Amz-Checksum-Type"); typ {
	case "":
		options.Composite = options.Algorithm != "" && options.Algorithm != s3.CRC64NVME
	case composite, fullObject:
		options.Composite = typ == composite
	default:
		return invalidArgument("x-amz-checksum-type must be %s or %s, not %.40q", composite, fullObject, typ)
	}
	upload, err := c.store.CreateUpload(c.ctx(), c.bucket, c.key, options)
	if err != nil {
		return err
	}
	if options.Algorithm != "" {
		c.w.Header().Set("X-Amz-Checksum-Algorithm", string(options.Algorithm))
		c.w.Header().Set("X-Amz-Checksum-Type", checksumType(options.Composite))
	}
	return c.reply("InitiateMultipartUploadResult", uploadName(upload.UploadRef))
}

func (c *call) putPart() error {
	number, numberErr := c.count("partNumber", 0)
	content, contentErr := c.content()
	if err := cmp.Or(numberErr, contentErr); err != nil {
		return err
	}
	part, err := c.store.PutPart(c.ctx(), c.upload(), number, content)
	if err != nil {
		return err
	}
	c.w.Header().Set("Etag", quoted(part.ETag))
	c.setChecksum(part.Checksum)
	return nil
}

func (c *call) copyPart() error {
	number, err := c.count("partNumber", 0)
	if err != nil {
		return err
	}
	from, source, body, err := c.openSource()
	if err != nil {
		return err
	}
	defer body.Close()
	piece := span{0, source.Size}
	if header := c.header(copySource + "-range"); header != "" {
		// Unlike a download's, this range must give both ends, and within the object.
		if piece, _ = parseRange(header, source.Size); piece.length <= 0 || !strings.HasPrefix(piece.of(source.Size), strings.Replace(header, "=", " ", 1)+"/") {
			return invalidArgument("%s-range must be bytes=FIRST-LAST within the %d bytes of %s, and not %.60q", copySource, source.Size, from, header)
		}
	}
	if _, err := body.Seek(piece.start, io.SeekStart); err != nil {
		return err
	}
	var part *s3.Part
	err = c.keepAlive(func() (err error) {
		part, err = c.store.PutPart(c.ctx(), c.upload(), number, s3.Content{Body: io.LimitReader(body, piece.length), Size: piece.length})
		return err
	})
	if err != nil {
		return err
	}
	return c.reply("CopyPartResult", copyResult{quoted(part.ETag), timestamp(part.ModifiedAt), checksumElement(part.Checksum)})
}

type completeRequest struct {
	strict
	Part []struct {
		PartNumber int
		ETag       string
		Checksums  []element `xml:",any"`
	}
}

func (c *call) completion() (completion s3.Completion, err error) {
	body, err := c.body() // the checksum in the headers is the object's
	if err != nil {
		return completion, err
	}
	var in completeRequest
	if err := c.readDocument(&in, body); err != nil {
		return completion, err
	}
	for _, p := range in.Part {
		part := s3.ChosenPart{Number: p.PartNumber, ETag: p.ETag}
		for _, e := range p.Checksums {
			name, isChecksum := strings.CutPrefix(e.XMLName.Local, "Checksum")
			if !isChecksum || len(p.Checksums) > 1 {
				return completion, malformed("part %d may have a PartNumber, an ETag and one checksum, and not also %.60s", p.PartNumber, e.XMLName.Local)
			}
			part.Checksum = s3.Checksum{Algorithm: algorithm(name), Value: e.Value}
		}
		completion.Parts = append(completion.Parts, part)
	}
	if header := c.header("X-Amz-Mp-Object-Size"); header != "" {
		size, err := strconv.ParseInt(header, 10, 64)
		if err != nil {
			return completion, invalidArgument("x-amz-mp-object-size must be a whole number, not %.40q", header)
		}
		completion.Size = &size
	}
	if typ := c.header("X-Amz-Checksum-Type"); typ != "" {
		if typ != composite && typ != fullObject {
			return completion, invalidArgument("x-amz-checksum-type must be %s or %s, not %.40q", composite, fullObject, typ)
		}
		completion.Composite = new(typ == composite)
	}
	if completion.Checksum, err = c.checksumHeader(); err == nil {
		completion.If, err = c.writeCondition()
	}
	return completion, err
}

func (c *call) completeUpload() error {
	completion, err := c.completion()
	if err != nil {
		return err
	}
	var object *s3.Object
	err = c.keepAlive(func() (err error) {
		object, err = c.store.CompleteUpload(c.ctx(), c.upload(), completion)
		return err
	})
	if err != nil {
		return err
	}
	c.setVersion(versionHeader, object.VersionID)
	location := url.URL{Scheme: "http", Host: c.HTTP.Host, Path: c.HTTP.URL.Path}
	return c.reply("CompleteMultipartUploadResult", struct {
		Location, Bucket, Key, ETag, ChecksumType string
		Checksum                                  element
	}{location.String(), c.bucket, c.key, quoted(object.ETag), checksumType(object.Checksum.Composite()), checksumElement(object.Checksum)})
}

func (c *call) abortUpload() error { return c.noContent(c.store.AbortUpload(c.ctx(), c.upload())) }

type partEntry struct {
	PartNumber         int
	LastModified, ETag string
	Size               int64
	Checksum           element
}

// uploadFacts is what the listings of parts and of uploads share.
type uploadFacts struct {
	Initiator, Owner                *owner
	StorageClass                    string
	ChecksumAlgorithm, ChecksumType string `xml:",omitempty"`
}

func factsOf(upload *s3.Upload) uploadFacts {
	facts := uploadFacts{Initiator: theOwner, Owner: theOwner, StorageClass: storageClass}
	if upload.Algorithm != "" {
		facts.ChecksumAlgorithm, facts.ChecksumType = string(upload.Algorithm), checksumType(upload.Composite)
	}
	return facts
}

func (c *call) listParts() error {
	limit, limitErr := c.count("max-parts", s3.MaxPage)
	after, afterErr := c.count("part-number-marker", 0)
	if err := cmp.Or(limitErr, afterErr); err != nil {
		return err
	}
	limit = min(limit, s3.MaxPage)
	upload, parts, err := c.store.Parts(c.ctx(), c.upload(), after, limit+1)
	if err != nil {
		return err
	}
	out := struct {
		uploadName
		uploadFacts
		PartNumberMarker, NextPartNumberMarker, MaxParts int
		IsTruncated                                      bool
		Part                                             []partEntry
	}{uploadName: uploadName(upload.UploadRef), uploadFacts: factsOf(upload), PartNumberMarker: after, MaxParts: limit, IsTruncated: limit > 0 && len(parts) > limit}
	for _, p := range parts[:min(limit, len(parts))] {
		out.Part = append(out.Part, partEntry{p.Number, timestamp(p.ModifiedAt), quoted(p.ETag), p.Size, checksumElement(p.Checksum)})
		out.NextPartNumberMarker = p.Number
	}
	return c.reply("ListPartsResult", out)
}
