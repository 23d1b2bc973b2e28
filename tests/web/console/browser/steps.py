"""What a user does on a page."""


def press(scope, name, role="button"):
    scope.get_by_role(role, name=name, exact=True).click()


def log_in(page, user, password):
    page.get_by_label("User").fill(user)
    page.get_by_label("Password or token").fill(password)
    press(page, "Log in")


def node(page, task):
    return page.locator(".node").filter(has=page.locator(f'title:text-is("{task}")'))


def from_menu(page, task, item):
    node(page, task).click(button="right")
    press(page, item, "menuitem")
