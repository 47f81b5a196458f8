package console

import (
	"fmt"
	"strconv"

	"github.com/muster-hpc/muster/internal/api/client"
)

const pageSize = 50

// paging is the part of a listing that the query's page and q ask for.
func (v visit) paging() client.Paging {
	page, _ := strconv.ParseInt(v.query("page"), 10, 24) // anything else is the first
	return client.Paging{Search: v.query("q"), Offset: int(max(page-1, 0)) * pageSize, Limit: pageSize}
}

// pages is where a page is in its listing. The addresses are empty at the ends.
type pages struct{ place, previous, next string }

func (v visit) pages(total int) (p pages) {
	offset := v.paging().Offset
	if offset == 0 && total <= pageSize {
		return p
	}
	page, last := offset/pageSize+1, max((total+pageSize-1)/pageSize, 1)
	p.place = fmt.Sprintf("%s–%s of %s", number(offset+1), number(min(offset+pageSize, total)), number(total))
	if page > last { // the listing has shrunk
		p.place = number(total) + " in all, on earlier pages"
	}
	if page > 1 {
		p.previous = v.here("page", strconv.Itoa(min(page-1, last)))
	}
	if page < last {
		p.next = v.here("page", strconv.Itoa(page+1))
	}
	return p
}

// pageOf is for a listing that the API gives whole.
func pageOf[T any](v visit, items []T) []T {
	offset := min(v.paging().Offset, len(items))
	return items[offset:min(offset+pageSize, len(items))]
}

// choice is one of a row of links that choose a view.
type choice struct {
	label, address string
	chosen         bool
}

// choices is a choice for each pair of a label and a value of the query's name. The first pair's value is "".
func (v visit) choices(name string, pairs ...string) (all []choice) {
	for i := 0; i+1 < len(pairs); i += 2 {
		all = append(all, choice{pairs[i], v.here(name, pairs[i+1], "page", ""), v.query(name) == pairs[i+1]})
	}
	return all
}
