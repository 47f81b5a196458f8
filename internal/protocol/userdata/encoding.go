package userdata

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"fmt"
	"io"
	"strings"
)

func decodeBase64(content []byte) ([]byte, error) {
	plain, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(string(bytes.Join(bytes.Fields(content), nil)), "="))
	if err != nil {
		return nil, fmt.Errorf("its base64 is damaged (%w)", err)
	}
	return plain, nil
}

func isGzip(data []byte) bool { return bytes.HasPrefix(data, []byte("\x1f\x8b")) }

// gunzip takes what it yields from room.
func gunzip(data []byte, room *int) ([]byte, error) {
	reader, err := gzip.NewReader(bytes.NewReader(data))
	if err == nil {
		data, err = io.ReadAll(io.LimitReader(reader, int64(*room)+1))
		*room -= len(data)
		if *room < 0 {
			*room = 0
			return nil, fmt.Errorf("its gzip passes the limit of %d MiB; keep large files in S3", maxExpandedBytes>>20)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("its gzip is damaged (%w)", err)
	}
	return data, nil
}
