package weburl

import (
	"strings"
	"testing"
)

func TestMask(t *testing.T) {
	for key, want := range map[string]string{
		"shop.example/product/42":                       "shop.example/product/42",
		"00ff shop.example/?p=7&page=2":                 "shop.example/?p=7&page=2",
		"h/blog/2024/blue-phone-128gb-in-stock.html":    "h/blog/2024/blue-phone-128gb-in-stock.html",
		"h/a?token=abc&code=123456&id=1x&id=1;sid=2":    "h/a?token=*&code=*&id=*&id=*",
		"h/a?c2VjcmV0&c2VjcmV0MQ==&c2VjcmV0MTI=":        "h/a?*&*&*",
		"h/cart;jsessionid=1A/x":                        "h/cart;*/x",
		"h/reset/Zk3-x9Qw_TbV1-mNc8aLpR/done":           "h/reset/*/done",
		"h/invite/123e4567-e89b-12d3-a456-426614174000": "h/invite/*",
		"h/s/qwertyuiopasdfghjklz":                      "h/s/*",
		"h/users/a@b.example/a%40b":                     "h/users/*/*",
		"h/a/" + strings.Repeat("x", MaxBytes):          "h/a/*",
	} {
		if got := Mask(key); got != want {
			t.Errorf("Mask(%.80q) = %q, want %q", key, got, want)
		}
	}
	if got := MaskQuery("h/app.3f2a9c1b7d5e4f60.js?sig=abc"); got != "h/app.3f2a9c1b7d5e4f60.js?sig=*" {
		t.Errorf("MaskQuery gives %q", got)
	}
}

func FuzzMask(f *testing.F) {
	f.Add("h/a", "x=1")
	f.Add("h/"+strings.Repeat("a/", 250), "")
	f.Fuzz(func(t *testing.T, start, end string) {
		const secret = "hunter2"
		if !strings.Contains(start, "/") || strings.Contains(start+end, secret) {
			return
		}
		key := start + "?a=1&token=" + secret + end
		if got := Mask(key) + " " + MaskQuery(key); strings.Contains(got, secret) {
			t.Errorf("%q is shown as %q", key, got)
		}
	})
}
